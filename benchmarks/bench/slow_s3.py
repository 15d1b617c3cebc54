"""A local folder served as S3, with a delay on every request.

It has just what reading and small commits need. Unlike moto it sends files straight from the page
cache, which leaves the cores to the engine that is being timed.
"""

from __future__ import annotations

import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

from harness.server import HOST


class _Server(ThreadingHTTPServer):
    request_queue_size = 256
    root: Path
    delay: float


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def log_message(self, *_: object) -> None:
        pass

    def _begin(self) -> Path:
        time.sleep(self.server.delay)
        return self.server.root / unquote(urlsplit(self.path).path).strip("/")

    def _answer(self, status: int, body: str = "") -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body.encode())))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body.encode())

    def do_GET(self) -> None:
        path, query = self._begin(), dict(parse_qsl(urlsplit(self.path).query))
        if "list-type" in query:
            return self._answer(200, _listing(path, query.get("prefix", ""), "delimiter" in query))
        if not path.is_file():
            return self._answer(404)
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            first, _, last = self.headers.get("Range", "0-").removeprefix("bytes=").partition("-")
            start = int(first) if first else max(0, status.st_size - int(last))
            end = min(status.st_size, int(last) + 1) if first and last else status.st_size
            self.send_response(206 if "Range" in self.headers else 200)
            if "Range" in self.headers:
                self.send_header("Content-Range", f"bytes {start}-{end - 1}/{status.st_size}")
            self.send_header("Content-Length", str(end - start))
            self.send_header("Last-Modified", formatdate(status.st_mtime, usegmt=True))
            self.end_headers()
            if self.command == "GET" and end > start:
                self.connection.sendfile(file, start, end - start)
        return None

    do_HEAD = do_GET

    def do_PUT(self) -> None:
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, temporary = self._begin(), self.server.root / uuid.uuid4().hex
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.write_bytes(content)
        try:
            (os.link if "If-None-Match" in self.headers else os.replace)(temporary, path)
            self._answer(200)
        except FileExistsError:
            self._answer(412)
        temporary.unlink(missing_ok=True)

    def do_DELETE(self) -> None:
        self._begin().unlink(missing_ok=True)
        self._answer(204)


def _listing(bucket: Path, prefix: str, one_level: bool) -> str:
    folder, entries = bucket / prefix.rpartition("/")[0], []
    for path in sorted(folder.glob("*" if one_level else "**/*")):
        key = escape(str(path.relative_to(bucket)))
        if key.startswith(prefix) and path.is_file():
            details = f"<Size>{path.stat().st_size}</Size>"
            details += "<LastModified>2020-01-01T00:00:00Z</LastModified>"
            entries.append(f"<Contents><Key>{key}</Key>{details}</Contents>")
        elif key.startswith(prefix) and one_level:
            entries.append(f"<CommonPrefixes><Prefix>{key}/</Prefix></CommonPrefixes>")
    body = "".join(entries)
    return f"<ListBucketResult><IsTruncated>false</IsTruncated>{body}</ListBucketResult>"


@contextmanager
def slow_s3(warehouse: Path, delay: float) -> Iterator[dict[str, str]]:
    """Gives the options of a catalog on `warehouse`, whose parent stands for the bucket."""
    with _Server((HOST, 0), _Handler) as server:
        server.root, server.delay = warehouse.parents[1], delay
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield {
                "warehouse": f"s3://{warehouse.parent.name}/{warehouse.name}",
                "s3.endpoint": f"http://{HOST}:{server.server_port}",
                "s3.region": "us-east-1",
                "s3.access-key": "benchmark",
                "s3.secret-key": "benchmark",
                "s3.path.style.access": "true",
            }
        finally:
            server.shutdown()
