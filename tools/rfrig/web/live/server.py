"""A web server for one page and its state, both behind a secret link."""

import json
import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from rfcore.errors import InputError

# No other site may frame, embed or fetch it, or learn the link; and no cache keeps the pictures.
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@contextmanager
def serving(page: str, state: Callable[[], Any], listen: str | None = None) -> Iterator[str]:
    """Serve at HOST[:PORT], by default a free port of loopback, and give the link."""
    host, _, port = (listen or "").partition(":")
    host, secret = host or "127.0.0.1", secrets.token_urlsafe(16)

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def handle(self) -> None:
            with suppress(ConnectionError):  # the tab was closed
                super().handle()

        def do_GET(self) -> None:
            given, _, rest = self.path.removeprefix("/").partition("/")
            if not secrets.compare_digest(given.encode(), secret.encode()):
                self.send_error(HTTPStatus.NOT_FOUND, "Open the link that rfcapture printed")
                return
            text, kind = (json.dumps(state()), "application/json") if rest else (page, "text/html")
            self.send_response(HTTPStatus.OK)
            for name, value in {**_HEADERS, "Content-Type": f"{kind}; charset=utf-8"}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_: Any) -> None:
            pass

    try:
        server = ThreadingHTTPServer((host, int(port or 0)), Handler)
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"Cannot serve the live page at '{listen or host}': {error}. Give --listen an IPv4 "
            "address of this machine and, if you like, a free port: HOST or HOST:PORT."
        ) from error
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            name = socket.gethostname() if host == "0.0.0.0" else host
            yield f"http://{name}:{server.server_port}/{secret}/"
        finally:
            server.shutdown()
