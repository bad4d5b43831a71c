"""Other protocols, as far as the rule's `allow.tcp` grants them. The host does the TLS."""

from datetime import timedelta
from typing import Self

from wit_world.imports import tcp as host

from ._outcome import call_host, milliseconds


class Connection:
    """A connection to `HOST:PORT`. It is a context manager, and ends with the attempt at the latest."""

    def __init__(self, address: str) -> None:
        self._handle = call_host(lambda: host.connect(address))

    def send(self, data: bytes) -> None:
        """Sends all of it."""
        call_host(lambda: self._handle.send(data))

    def receive(self, most: int = 65536, timeout: timedelta | None = None) -> bytes:
        """Waits for data. Nothing means that the server has closed the connection."""
        return call_host(lambda: self._handle.receive(most, None if timeout is None else milliseconds(timeout)))

    def close(self) -> None:
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
