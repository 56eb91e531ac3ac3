"""Listening on loopback, and turning away every request that is not the user's own."""

import secrets
import socket
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from loopctl.errors import UsageError
from loopctl.store import Store
from loopctl.views.web.app import App, Report

ADDRESS = "127.0.0.1"
HEADERS = {
    b"content-security-policy": (
        b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        b"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    b"referrer-policy": b"same-origin",  # under no-referrer, forms would send `Origin: null`
    b"cross-origin-resource-policy": b"same-origin",
    b"cross-origin-opener-policy": b"same-origin",
    b"x-content-type-options": b"nosniff",
    b"cache-control": b"no-store",
}


class Server:
    def __init__(self, store: Store, directory: Path, port: int, report: Report) -> None:
        try:
            self._socket = socket.create_server((ADDRESS, port))
        except OSError as error:
            raise UsageError(f"Cannot listen on port {port}: {error.strerror}") from None
        self.port: int = self._socket.getsockname()[1]
        token = secrets.token_urlsafe(24)
        self._gate = Gate(App(store, directory, f"/{token}", report).asgi, token, self.port)
        self.link = f"http://{ADDRESS}:{self.port}/{token}/"

    def serve(self, open_browser: bool) -> None:
        if open_browser:
            link = f"http://{ADDRESS}:{self.port}/{self._gate.issue_ticket()}"
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
        config = uvicorn.Config(
            self._gate,
            log_level="warning",
            access_log=False,  # it would hold the token
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=2,
        )
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([self._socket])


class Gate:
    """Refuses requests whose path does not start with the secret token.

    It is no cookie, because browsers send those to every port of a host, and so to any server
    that an agent starts.
    """

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app, self._token = app, token
        self._ticket: str | None = None
        suffix = "" if port == 80 else f":{port}"
        self._hosts = {ADDRESS + suffix, "localhost" + suffix}

    def issue_ticket(self) -> str:
        """A path that leads to the page once, since anyone can read a browser's command line."""
        self._ticket = secrets.token_urlsafe(24)
        return self._ticket

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *HEADERS.items()]
            await send(message)

        await (self._intercept(scope) or self._app)(scope, receive, send_with_headers)

    def _intercept(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host"), headers.get("origin")
        if host not in self._hosts:
            return PlainTextResponse("This page answers only to its own address.", 403)
        is_reading = scope["method"] in ("GET", "HEAD")
        if origin != f"http://{host}" and not (is_reading and origin is None):
            return PlainTextResponse("This page answers only to its own forms.", 403)
        given = scope["path"].removeprefix("/").partition("/")[0].encode(errors="replace")
        if secrets.compare_digest(given, self._token.encode()):
            return None
        if self._ticket and secrets.compare_digest(given, self._ticket.encode()):
            self._ticket = None
            return RedirectResponse(f"/{self._token}/", 303)
        return PlainTextResponse("Open the link that `loopctl ui` printed.", 403)
