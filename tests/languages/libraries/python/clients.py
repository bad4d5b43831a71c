"""urllib, requests and httpx, with no set-up."""

import json
import urllib.request
from collections.abc import Callable

import httpx
import requests

BODY = {"name": "snow ☃"}


def with_urllib(url: str) -> str:
    request = urllib.request.Request(f"{url}/forget?now=1", json.dumps(BODY).encode())
    request.add_header("Content-Type", "application/json")
    with urllib.request.urlopen(request) as response:
        return f"{response.status} {response.headers['X-Reply']} {json.load(response)['left']}"


def with_requests(url: str) -> str:
    # A body of unknown length, which requests sends in chunks.
    pieces = (piece.encode() for piece in json.JSONEncoder().iterencode(BODY))
    headers = {"Content-Type": "application/json"}
    response = requests.post(f"{url}/forget", params={"now": 1}, data=pieces, headers=headers, timeout=30)
    response.raise_for_status()
    return f"{response.status_code} {response.headers['X-Reply']} {response.json()['left']}"


def with_httpx(url: str) -> str:
    response = httpx.post(f"{url}/forget", params={"now": 1}, json=BODY).raise_for_status()
    return f"{response.status_code} {response.headers['X-Reply']} {response.json()['left']}"


def often(url: str) -> str:
    """More requests than the log has lines."""
    with requests.Session() as session, httpx.Client() as client:
        return f"{sum(len(session.get(url + '/').text + client.get(url + '/').text) for _ in range(1100))} letters"


def give_up(url: str) -> str:
    def times_out(error: type[Exception], get: Callable[..., object]) -> bool:
        try:
            get(f"{url}/slow", timeout=0.2)
        except error:
            return True
        return False

    assert times_out(TimeoutError, urllib.request.urlopen)
    assert times_out(requests.Timeout, requests.get)
    assert times_out(httpx.TimeoutException, httpx.get)
    return "gave up"
