"""Gives urllib, urllib3, requests and httpx the host in place of sockets and TLS. Each function takes its module."""

import importlib
import logging
import sys
from typing import Any

from . import redirects
from .wire import HostSocket, NoReplyError, exchange


def keep_quiet(logger: str) -> None:
    """These log each request, some with its query, and an attempt's log has a limit."""
    logging.getLogger(logger).setLevel(logging.WARNING)


def _connect(connection: Any, is_eager: bool = False) -> None:
    scheme = "https" if connection.default_port == 443 else "http"
    connection.sock = HostSocket(scheme, connection.host, connection.port, connection.timeout, is_eager)
    # The host checks the certificate, so urllib3 has nothing to warn of.
    connection.is_verified = True


def _secure(plain: type, *kept: str) -> type:
    """The HTTPS twin of a connection class. The grant has the TLS settings, so those of the client are dropped."""

    def __init__(self: Any, host: str, port: int | None = None, **settings: Any) -> None:
        plain.__init__(self, host, port, **{name: settings[name] for name in kept if name in settings})  # type: ignore[misc]

    return type("HTTPSConnection", (plain,), {"__init__": __init__, "default_port": 443})


def adapt_http_client(client: Any) -> None:
    client.HTTPConnection.connect = lambda connection: _connect(connection, is_eager=True)
    client.HTTPSConnection = _secure(client.HTTPConnection, "timeout", "blocksize")
    # These are imported on first use, when there are no files.
    for module in ("encodings.idna", "encodings.latin_1", "encodings.ascii", "encodings.utf_8_sig"):
        importlib.import_module(module)


def adapt_urllib(request: Any) -> None:
    client = sys.modules["http.client"]

    # urllib's own handler is missing, or wants the module `ssl`.
    def __init__(self: Any, debuglevel: int | None = None, *_: object, **__: object) -> None:
        request.AbstractHTTPHandler.__init__(self, debuglevel)

    def https_open(self: Any, sent: Any) -> Any:
        return self.do_open(client.HTTPSConnection, sent)

    methods = {"__init__": __init__, "https_open": https_open, "https_request": request.AbstractHTTPHandler.do_request_}
    request.HTTPSHandler = type("HTTPSHandler", (request.AbstractHTTPHandler,), methods)
    redirects.guard_urllib(request)


def adapt_urllib3_connections(connection: Any) -> None:
    keep_quiet("urllib3")
    connection.HTTPConnection.connect = _connect
    secure = _secure(connection.HTTPConnection, "timeout", "blocksize")
    connection.HTTPSConnection = connection.VerifiedHTTPSConnection = secure


def adapt_urllib3_pools(pools: Any) -> None:
    pools.HTTPSConnectionPool.ConnectionCls = sys.modules["urllib3.connection"].HTTPSConnection


def adapt_requests(adapters: Any) -> None:
    keep_quiet("charset_normalizer")
    # It would look for a file of authorities.
    adapters.HTTPAdapter.cert_verify = lambda *_, **__: None


def adapt_httpx(httpx: Any) -> None:
    keep_quiet("httpx")
    redirects.guard_httpx(httpx)

    def handle_request(_: object, request: Any) -> Any:
        redirects.check(request)
        timeout = request.extensions.get("timeout", {}).get("read")
        try:
            url = str(request.url.copy_with(userinfo=b"", fragment=None))
            reply = exchange(request.method, url, request.headers.multi_items(), request.read(), timeout)
        except NoReplyError as error:
            kind = httpx.ReadTimeout if isinstance(error, TimeoutError) else httpx.ConnectError
            raise kind(str(error), request=request) from error
        headers = [(name.encode(), value.encode()) for name, value in reply.headers]
        return httpx.Response(reply.status, headers=headers, stream=httpx.ByteStream(reply.body))

    # In place, since clients and their authors both name this class. What is left is the base, which has no pool.
    transport = httpx.HTTPTransport
    transport.__init__ = lambda *_, **__: None
    transport.handle_request = handle_request
    for name in ("__enter__", "__exit__", "close"):
        setattr(transport, name, getattr(httpx.BaseTransport, name))
