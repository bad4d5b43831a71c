"""urllib, requests and httpx, with no set-up."""

import http.client
import json
import urllib.error
import urllib.request
from collections.abc import Callable

import httpx
import requests
import urllib3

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
    response = httpx.post(f"{url}/forget", params={"now": 1}, json=BODY, follow_redirects=True).raise_for_status()
    return f"{response.status_code} {response.headers['X-Reply']} {response.json()['left']}"


def with_urllib3(url: str) -> str:
    return str(urllib3.request("DELETE", f"{url}/record").status)


def with_pool(url: str) -> str:
    return str(urllib3.connection_from_url(url).request("DELETE", "/record").status)


def patch_with_requests(url: str) -> str:
    return str(requests.patch(f"{url}/record", json=BODY, timeout=30).status_code)


def without_redirects(url: str) -> str:
    statuses = [
        requests.post(f"{url}/forget", allow_redirects=False, timeout=30).status_code,
        httpx.post(f"{url}/forget").status_code,
        requests.get(f"{url}/job", timeout=30).status_code,
        httpx.get(f"{url}/job", follow_redirects=True).status_code,
        urllib.request.urlopen(f"{url}/job").status,
        urllib3.request("GET", f"{url}/job").status,
    ]
    return " ".join(map(str, statuses))


def find_unreachable(url: str) -> str:
    try:
        urllib.request.urlopen(f"{url}/")
    except urllib.error.URLError as error:
        return str(error.reason)
    return "it answered"


def leave_unread(url: str) -> str:
    name = url.removeprefix("https://")
    http.client.HTTPSConnection(name).request("DELETE", "/open")
    for connection, path, length in (
        (http.client.HTTPSConnection(name), "/closed", "1"),
        (http.client.HTTPSConnection(name), "/partial", "2"),
        (urllib3.connection.HTTPSConnection(name), "/urllib3", "1"),
    ):
        connection.request("DELETE", path, b"x", {"Content-Length": length})
        connection.close()
    return "sent"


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
