"""Says what to use in place of sockets, files, threads and processes."""

import errno
from collections.abc import Iterator
from typing import Any, NoReturn

_NO_SOCKETS = "a plugin has no sockets, so use urllib, requests or httpx without asyncio, or epilogue.tcp.Connection"


def refuse_sockets(socket: Any) -> None:
    """The C library would trap, as it keeps a handle to the network of the build."""

    def refuse(*_: object, **__: object) -> NoReturn:
        raise PermissionError(errno.EACCES, _NO_SOCKETS)

    def refuse_name(*_: object, **__: object) -> NoReturn:
        raise socket.gaierror(socket.EAI_FAIL, _NO_SOCKETS)

    socket.socket.__init__ = socket.socketpair = refuse
    for name in ("getaddrinfo", "gethostbyaddr", "gethostbyname", "gethostbyname_ex", "getnameinfo"):
        setattr(socket, name, refuse_name)
        setattr(socket._socket, name, refuse_name)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, and those that led to it."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def hint_for(error: BaseException) -> str:
    """Text to follow the error's own, or nothing."""
    for cause in causes(error):
        match cause:
            case ModuleNotFoundError(name="ssl" | "_ssl"):
                return "; the host does the TLS, with the settings of the rule's grant"
            case ModuleNotFoundError():
                return "; import it at the top of a module, so that the build includes it"
            case OSError(errno=errno.ENOENT | errno.EBADF):
                return "; a plugin has no files, so read this one at the top of a module, or use the rule's config"
            case RuntimeError() if "start new thread" in str(cause):
                return "; a plugin has one thread, so do the work in turn"
            case OSError() if "support processes" in str(cause):
                return "; a plugin cannot start a program, so call its API or create a Job"
            case Exception() if type(cause).__name__ in ("DataNotFoundError", "UnknownServiceError"):
                return "; make each kind of boto3 client and paginator once at the top of a module"
    return ""
