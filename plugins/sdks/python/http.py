"""HTTP and HTTPS, as far as the rule's `allow.http` grants them."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from json import dumps, loads
from typing import Any
from urllib.parse import quote

from wit_world.imports import http as host

from ._outcome import Retry, Stalled, call_host, milliseconds


def encode(text: str) -> str:
    """Percent-encodes text, so that it stays one path segment or one query value."""
    return quote(text, safe="")


@dataclass(frozen=True)
class Response:
    """A server's reply. Header names are in lower case, and repeated headers are joined with commas."""

    method: str
    url: str
    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def ok(self) -> bool:
        """Whether the status is 2xx."""
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def json(self) -> Any:
        return loads(self.body.decode().removeprefix("\ufeff"))

    def unexpected(self) -> Retry | Stalled:
        """The failure to raise for this reply: 408, 429 and 5xx are retried, and any other status stalls."""
        start = self.text.strip()[:200]
        # The query often carries keys, and the reason is written on the object.
        reason = f"{self.method} {self.url.partition('?')[0]} answered {self.status}{start and ': '}{start}"
        if self.status not in (408, 429) and self.status < 500:
            return Stalled(reason)
        after = self.headers.get("retry-after", "").strip()
        return Retry(reason, timedelta(seconds=min(float(after), 3600)) if after.isdecimal() else None)


def send(
    method: str,
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    body: bytes = b"",
    json: Any = None,
    timeout: timedelta | None = None,
) -> Response:
    """Sends a request, to which the host adds the grant's credentials.

    Every status is a Response, and redirects are not followed. Raises CallError if there is no reply.
    """
    sent = {name.lower(): value for name, value in (headers or {}).items()}
    if json is not None:
        body = dumps(json).encode()
        sent.setdefault("content-type", "application/json")
    request = host.Request(method, url, list(sent.items()), body, None if timeout is None else milliseconds(timeout))
    reply = call_host(lambda: host.send(request))
    received: dict[str, str] = {}
    for name, value in reply.headers:
        received[name] = f"{received[name]}, {value}" if name in received else value
    return Response(method, url, reply.status, received, reply.body)
