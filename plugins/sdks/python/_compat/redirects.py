"""Keeps clients from following a 301, 302 or 303 reply to a write. Each adapter takes its module.

They would send a GET, or drop the body. That request's 200 would pass for the write's, as when a proxy sends a DELETE
to its login page.
"""

from typing import Any

from .._outcome import CallError, ErrorKind


def refuse(method: str | None, status: int | None) -> None:
    if method and method.upper() not in ("GET", "HEAD") and status in (301, 302, 303):
        message = f"a {method} was redirected, and may have changed nothing; use the final URL"
        raise CallError(ErrorKind.INVALID, None, message)


def check(request: Any) -> None:
    """requests and httpx prepare the next request even if they will not follow, so theirs is refused as it is sent."""
    refuse(*getattr(request, "_redirected", (None, None)))


def guard_urllib(request: Any) -> None:
    redirect = request.HTTPRedirectHandler.redirect_request

    def redirect_request(self: object, req: Any, body: object, status: int, *reply: object) -> Any:
        following = redirect(self, req, body, status, *reply)
        refuse(req.get_method(), status)
        return following

    request.HTTPRedirectHandler.redirect_request = redirect_request


def guard_urllib3(managers: Any) -> None:
    """urllib3 counts each redirect that it is about to follow, but after a 303 it has changed the method by then."""
    pool, retry = managers.HTTPConnectionPool, managers.Retry
    send, count = pool._make_request, retry.increment

    def make_request(self: object, connection: object, method: str, *arguments: object, **settings: object) -> Any:
        response = send(self, connection, method, *arguments, **settings)
        response._redirected = (method, response.status)
        return response

    def increment(self: object, *arguments: object, **settings: object) -> Any:
        left = count(self, *arguments, **settings)
        check(settings.get("response"))
        return left

    pool._make_request, retry.increment = make_request, increment


def guard_requests(sessions: Any) -> None:
    rebuild, send = sessions.Session.rebuild_method, sessions.Session.send

    def rebuild_method(self: object, request: Any, response: Any) -> None:
        request._redirected = (request.method, response.status_code)
        rebuild(self, request, response)

    def checked_send(self: object, request: Any, **settings: object) -> Any:
        check(request)
        return send(self, request, **settings)

    sessions.Session.rebuild_method, sessions.Session.send = rebuild_method, checked_send


def guard_httpx(httpx: Any) -> None:
    build = httpx.Client._build_redirect_request

    def build_request(self: object, request: Any, response: Any) -> Any:
        following = build(self, request, response)
        following._redirected = (request.method, response.status_code)
        return following

    httpx.Client._build_redirect_request = build_request
