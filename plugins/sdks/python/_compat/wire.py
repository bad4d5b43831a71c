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
    """What `http.client` gets for a socket. It collects one request, and sends that whole.

    An eager one sends as soon as it can, as its client might never read the reply. urllib3 sets the time-out only after
    it has written the request, so its socket waits until it is read or closed.
    """

    def __init__(self, scheme: str, name: str, port: int, timeout: object, is_eager: bool) -> None:
        name = f"[{name}]" if ":" in name and not name.startswith("[") else name
        self._origin = f"{scheme}://{name}:{port}"
        self._timeout = timeout
        self._is_eager = is_eager
        self._request = _WrittenRequest()
        self._reply: host.Response | NoReplyError | None = None

    def sendall(self, data: bytes) -> None:
        self._request.write(data)
        if self._is_eager:
            self._flush()

    def settimeout(self, timeout: float | None) -> None:
        self._timeout = timeout

    def close(self) -> None:
        self._flush()

    def shutdown(self, how: int) -> None:
        pass

    def makefile(self, *_: object, **__: object) -> io.BytesIO:
        self._flush()
        reply = self._reply
        if not isinstance(reply, host.Response):
            raise reply or ConnectionError("the request is not complete")
        phrase = next((status.phrase for status in HTTPStatus if status == reply.status), "")
        # With the connection closed, no client polls this socket to see whether it can be used again.
        lines = [f"HTTP/1.1 {reply.status} {phrase}", "connection: close", *map(": ".join, reply.headers), "", ""]
        return io.BytesIO("\r\n".join(lines).encode() + reply.body)

    def _flush(self) -> None:
        request = self._request
        if self._reply is not None or not request.is_complete:
            return
        try:
            url = self._origin + request.path
            self._reply = exchange(request.method, url, request.headers, bytes(request.body), self._timeout)
        except NoReplyError as error:
            self._reply = error
            # As with a socket, a time-out shows when the reply is read, and a failure to connect before that.
            if not isinstance(error, TimeoutError):
                raise


class _WrittenRequest:
    """Reads a request from the pieces in which a client writes it."""

    def __init__(self) -> None:
        self.method = self.path = ""
        self.headers: list[tuple[str, str]] = []
        self.body = bytearray()
        self.is_complete = False
        self._unread = bytearray()

    def write(self, data: bytes) -> None:
        self._unread += data
        if not self.method and not self._read_head():
            return
        framing = {name.lower(): value for name, value in self.headers}
        if "transfer-encoding" in framing:
            self._read_chunks()
        else:
            self.body += self._take(len(self._unread))
            self.is_complete = len(self.body) >= int(framing.get("content-length", 0))

    def _read_head(self) -> bool:
        end = self._unread.find(b"\r\n\r\n")
        if end >= 0:
            first, *lines = self._take(end + 4)[:end].decode("latin-1").split("\r\n")
            self.method, self.path, _version = first.split(" ")
            self.headers = [(name, value.strip()) for name, _, value in (line.partition(":") for line in lines)]
        return end >= 0

    def _read_chunks(self) -> None:
        while not self.is_complete and (end := self._unread.find(b"\r\n")) >= 0:
            size = int(self._unread[:end].partition(b";")[0], 16)
            if len(self._unread) < end + size + 4:
                return
            self.body += self._take(end + size + 4)[end + 2 : -2]
            self.is_complete = size == 0

    def _take(self, count: int) -> bytearray:
        taken = self._unread[:count]
        del self._unread[:count]
        return taken
