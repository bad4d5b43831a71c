"""Takes a request from an HTTP client, in the form in which the client has it, and sends it through the host."""

import io
import time
from collections.abc import Iterable
from datetime import timedelta
from http import HTTPStatus

from wit_world.imports import http as host

from .._outcome import CallError, call_host, milliseconds

# The host frames each request itself, and refuses these.
_FRAMING = {"connection", "content-length", "expect", "host", "keep-alive", "te", "trailer", "transfer-encoding"}


class NoReplyError(OSError):
    """The host's refusal or failure, as the kind of error that clients expect of a network."""

    def __init__(self, call: CallError) -> None:
        super().__init__(str(call))
        self.call = call


class NoReplyInTimeError(NoReplyError, TimeoutError):
    pass


def exchange(method: str, url: str, headers: Iterable[tuple[str, str]], body: bytes, timeout: object) -> host.Response:
    """`timeout` is in seconds. Clients have various other values for none."""
    limit = milliseconds(timedelta(seconds=timeout)) if isinstance(timeout, int | float) else None
    sent = [(name, value) for name, value in headers if name.lower() not in _FRAMING]
    began = time.monotonic()
    try:
        reply: host.Response = call_host(lambda: host.send(host.Request(method, url, sent, body, limit)))
    except CallError as error:
        is_late = limit is not None and (time.monotonic() - began) * 1000 >= limit
        raise (NoReplyInTimeError if is_late else NoReplyError)(error) from None
    # The body is whole, and masking a credential may have changed its length.
    stale = {"connection", "transfer-encoding", *([] if method == "HEAD" else ["content-length"])}
    reply.headers = [(name, value) for name, value in reply.headers if name not in stale]
    if method != "HEAD":
        reply.headers.append(("content-length", str(len(reply.body))))
    return reply


class HostSocket:
    """What `http.client` gets for a socket. It collects one request, and sends that when the reply is read."""

    def __init__(self, scheme: str, name: str, port: int, timeout: object) -> None:
        name = f"[{name}]" if ":" in name and not name.startswith("[") else name
        self._origin = f"{scheme}://{name}:{port}"
        self._timeout = timeout
        self._written = io.BytesIO()

    def sendall(self, data: bytes) -> None:
        self._written.write(data)

    def settimeout(self, timeout: float | None) -> None:
        self._timeout = timeout

    def close(self) -> None:
        pass

    def shutdown(self, how: int) -> None:
        pass

    def makefile(self, *_: object, **__: object) -> io.BytesIO:
        self._written.seek(0)
        method, path, _version = self._line().split(" ")
        headers = [(name, value.strip()) for name, _, value in (line.partition(":") for line in iter(self._line, ""))]
        is_chunked = any(name.lower() == "transfer-encoding" for name, _ in headers)
        body = b"".join(iter(self._chunk, b"")) if is_chunked else self._written.read()
        reply = exchange(method, self._origin + path, headers, body, self._timeout)
        phrase = next((status.phrase for status in HTTPStatus if status == reply.status), "")
        # With the connection closed, no client polls this socket to see whether it can be used again.
        lines = [f"HTTP/1.1 {reply.status} {phrase}", "connection: close", *map(": ".join, reply.headers), "", ""]
        return io.BytesIO("\r\n".join(lines).encode() + reply.body)

    def _line(self) -> str:
        return self._written.readline().decode("latin-1").rstrip("\r\n")

    def _chunk(self) -> bytes:
        data = self._written.read(int(self._line(), 16))
        self._line()
        return data
