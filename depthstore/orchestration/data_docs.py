"""Serving a lake's Data Docs beside the Dagster UI, since a web page cannot link to a file."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from depthstore.errors import DepthstoreError
from depthstore.lake import Lake
from depthstore.quality.data_docs.publish import publish
from depthstore.quality.data_docs.site import FOLDER, INDEX


@contextmanager
def serving_data_docs(lake: Lake, host: str, port: int) -> Iterator[str]:
    """Gives their address, which has another port if this one cannot be had. A request first brings them up to date."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            nonlocal lake
            page = self.path.removeprefix("/") or INDEX
            try:
                is_page = page in publish(lake := lake.latest())
            except DepthstoreError as error:
                return self.send_error(HTTPStatus.INTERNAL_SERVER_ERROR, explain=str(error))
            if not (is_page and (content := lake.storage.get(f"{FOLDER}/{page}"))):
                return self.send_error(HTTPStatus.NOT_FOUND)
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, format: str, *arguments: object) -> None:
            """Requests are not logged."""

    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except (OSError, OverflowError):
        server = ThreadingHTTPServer((host, 0), Handler)
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{host}:{server.server_port}"
        finally:
            server.shutdown()
