"""These fail, and the reason says what to do instead."""

import asyncio
import socket
import subprocess
import threading
from pathlib import Path

LEFT_OPEN = open(__file__)  # noqa: SIM115


def open_file(_: str) -> str:
    return Path("settings.json").read_text()


def read_file_of_build(_: str) -> str:
    return LEFT_OPEN.read()


def open_socket(_: str) -> str:
    return str(socket.socket().connect_ex(("127.0.0.1", 1)))


def look_up_name(_: str) -> str:
    return str(socket.create_connection(("localhost", 1)))


def start_thread(_: str) -> str:
    threading.Thread(target=print).start()
    return "started"


def start_process(_: str) -> str:
    return subprocess.check_output("true", text=True)


def run_event_loop(_: str) -> str:
    return asyncio.run(asyncio.sleep(0, "ran"))
