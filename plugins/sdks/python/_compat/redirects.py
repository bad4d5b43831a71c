"""Keeps clients from following a redirect with a GET in place of a write. Each adapter takes its module.

The GET's 200 would pass for the write's, as when a proxy sends a DELETE to its login page.
"""

from typing import Any

from .._outcome import CallError, ErrorKind


def refuse_change(before: str | None, method: str) -> None:
    if before and before.upper() not in ("GET", "HEAD") and method == "GET":
        message = f"a {before} was redirected, and a GET in its place would change nothing; use the final URL"
        raise CallError(ErrorKind.INVALID, None, message)


def check(request: Any) -> None:
    """requests and httpx prepare the next request even if they will not follow, so theirs is refused as it is sent."""
    refuse_change(getattr(request, "_method_before", None), request.method)


def guard_urllib(request: Any) -> None:
    redirect = request.HTTPRedirectHandler.redirect_request

    def redirect_request(self: object, req: Any, *reply: object) -> Any:
        following = redirect(self, req, *reply)
        refuse_change(req.get_method(), following.get_method())
        return following

    request.HTTPRedirectHandler.redirect_request = redirect_request


def guard_urllib3(managers: Any) -> None:
    _guard_urlopen(managers.PoolManager)
    _guard_urlopen(managers.HTTPConnectionPool)


def _guard_urlopen(client: Any) -> None:
    """`urlopen` follows a redirect by calling itself."""
    urlopen = client.urlopen

    def guarded(self: Any, method: str, *arguments: object, **settings: object) -> Any:
        before = getattr(self, "_method_before", None)
        refuse_change(before, method)
        self._method_before = method
        try:
            return urlopen(self, method, *arguments, **settings)
        finally:
            self._method_before = before

    client.urlopen = guarded


def guard_requests(sessions: Any) -> None:
    rebuild, send = sessions.Session.rebuild_method, sessions.Session.send

    def rebuild_method(self: object, request: Any, response: object) -> None:
        request._method_before = request.method
        rebuild(self, request, response)

    def checked_send(self: object, request: Any, **settings: object) -> Any:
        check(request)
        return send(self, request, **settings)

    sessions.Session.rebuild_method, sessions.Session.send = rebuild_method, checked_send


def guard_httpx(httpx: Any) -> None:
    build = httpx.Client._build_redirect_request

    def build_request(self: object, request: Any, response: object) -> Any:
        following = build(self, request, response)
        following._method_before = request.method
        return following

    httpx.Client._build_redirect_request = build_request
