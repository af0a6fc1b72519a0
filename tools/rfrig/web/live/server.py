"""A web server for one page and its state, both behind a secret link."""

import json
import secrets
import socket
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl

from rfcore.errors import InputError, RigError

Routes = Mapping[str, Callable[[dict[str, Any]], Any]]
"""By the last part of the address: a function from the request's values to a JSON value."""

_JSON = "application/json"
_MAX_POST_BYTES = 1 << 16
# No other site may frame, embed or fetch it, or learn the link; and no cache keeps the pictures.
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class _Handler(BaseHTTPRequestHandler):
    timeout = 10

    def __init__(
        self, page: str, secret: str, reads: Routes, writes: Routes, *request: Any
    ) -> None:
        self._page, self._secret, self._reads, self._writes = page, secret, reads, writes
        super().__init__(*request)

    def handle(self) -> None:
        with suppress(ConnectionError):  # the tab was closed
            super().handle()

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        if not self._has_link(path):
            return
        if path == f"/{self._secret}":  # the page's own requests are relative to the slash
            self._send(HTTPStatus.FOUND, "", "text/plain", Location=f"/{self._secret}/")
        elif path == f"/{self._secret}/":
            self._send(HTTPStatus.OK, self._page, "text/html")
        else:
            self._answer(self._reads, path, lambda: dict(parse_qsl(query)))

    def do_POST(self) -> None:
        if not self._has_link(self.path):
            return
        size = self.headers.get("Content-Length", "")
        fits = size.isdecimal() and int(size) <= _MAX_POST_BYTES
        # A browser lets another site post a form or plain text, but never JSON.
        if fits and self.headers.get_content_type() == _JSON:
            body = self.rfile.read(int(size))
            self._answer(self._writes, self.path, lambda: dict(json.loads(body)))
        else:
            self.send_error(HTTPStatus.BAD_REQUEST, "Only the page itself can change things")

    def _has_link(self, path: str) -> bool:
        given = path.removeprefix("/").partition("/")[0]
        if not (right := secrets.compare_digest(given.encode(), self._secret.encode())):
            self.send_error(HTTPStatus.NOT_FOUND, "Open the link that the command printed")
        return right

    def _answer(self, routes: Routes, path: str, values: Callable[[], dict[str, Any]]) -> None:
        if (route := routes.get(path.removeprefix(f"/{self._secret}/"))) is None:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        try:
            status, text = HTTPStatus.OK, json.dumps(route(values()))
        except (RigError, OSError) as error:
            status, text = HTTPStatus.BAD_REQUEST, json.dumps({"error": str(error)})
        except Exception as error:  # or else the page would take it for a lost connection
            traceback.print_exc()
            said = f"{type(error).__name__}: {error}. The terminal has the details."
            status, text = HTTPStatus.INTERNAL_SERVER_ERROR, json.dumps({"error": said})
        self._send(status, text, _JSON)

    def _send(self, status: HTTPStatus, text: str, kind: str, **more: str) -> None:
        self.send_response(status)
        headers = {**_HEADERS, "Content-Type": f"{kind}; charset=utf-8", **more}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def serving(
    page: str,
    state: Callable[[], Any],
    listen: str | None = None,
    reads: Routes | None = None,
    writes: Routes | None = None,
) -> Iterator[str]:
    """Serve at HOST[:PORT], by default a free port of loopback, and give the link.

    `reads` answer a GET with a query, and `writes` a POST of JSON. A failure is `{"error": ...}`.
    """
    host, _, port = (listen or "").partition(":")
    host, secret = host or "127.0.0.1", secrets.token_urlsafe(16)
    readers: Routes = {"state": lambda _: state(), **(reads or {})}
    handler = partial(_Handler, page, secret, readers, writes or {})
    try:
        server = ThreadingHTTPServer((host, int(port or 0)), handler)
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"Cannot serve the page at '{listen or host}': {error}. Give --listen an IPv4 "
            "address of this machine and, if you like, a free port: HOST or HOST:PORT."
        ) from error
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            name = socket.gethostname() if host == "0.0.0.0" else host
            yield f"http://{name}:{server.server_port}/{secret}/"
        finally:
            server.shutdown()
