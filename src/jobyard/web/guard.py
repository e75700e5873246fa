"""Lets in only the token's holder, and only through this machine's own names.

The token travels in each address and never in a cookie: browsers send a host's cookies to all its ports, and on a
shared machine those belong to others.
"""

import re
from secrets import compare_digest

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?")  # a tunnel may begin at any port
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers["Cache-Control"] = "private, no-cache" if "etag" in headers else "no-store"
            await send(message)

        await (self._refusal(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> Response | None:
        host = request.headers.get("host", "")
        if not _LOOPBACK.fullmatch(host):
            return PlainTextResponse(
                "The dashboard answers only as 127.0.0.1 or localhost. Use its `ssh -L` line.", 403
            )
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("The dashboard takes no requests from other sites.", 403)
        token = request.query_params.get("token") or request.headers.get("authorization", "").removeprefix("Bearer ")
        if not compare_digest(token.encode(), self._token):
            message = (
                "The dashboard's token is missing or out of date. Open the address that `jobyard dashboard` printed."
            )
            return PlainTextResponse(message, 401, {"WWW-Authenticate": "Bearer"})
        return None
