"""moto's S3 on loopback, in this process, so that a test can watch and disturb its requests."""

from __future__ import annotations

import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import boto3
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug import Request, Response
from werkzeug.serving import make_server

from harness.server import HOST

ACCESS_KEY = "test-access-key"
SECRET_KEY = "test-secret-that-must-stay-hidden"

# Gets a request and the function that serves it, and gives the response.
Meddler = Callable[[Request, Callable[[], Response]], Response]


@dataclass
class Exchange:
    method: str
    target: str
    started: float
    ended: float = float("inf")
    response_bytes: int = 0


def round_trips(exchanges: Iterable[Exchange]) -> int:
    """The length of the longest chain in which each request began after the one before ended."""
    count, free_from = 0, 0.0
    for exchange in sorted(exchanges, key=lambda exchange: exchange.ended):
        if exchange.started >= free_from and exchange.ended != float("inf"):
            count, free_from = count + 1, exchange.ended
    return count


class S3:
    """`options` are what a catalog needs to reach it. `meddlers` are by bucket."""

    def __init__(self) -> None:
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._moto = create_backend_app("s3")
        # moto checks a condition and writes in two steps, so racing writers could both win.
        self._one_at_a_time = threading.Lock()
        self.meddlers: dict[str, Meddler] = {}
        self._server = make_server(HOST, 0, Request.application(self._handle), threaded=True)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        self.endpoint = f"http://{HOST}:{self._server.port}"
        self.options = {
            "s3.endpoint": self.endpoint,
            "s3.access-key": ACCESS_KEY,
            "s3.secret-key": SECRET_KEY,
            "s3.path.style.access": "true",
        }
        self.client: Any = boto3.client(
            "s3",
            endpoint_url=self.endpoint,
            aws_access_key_id=ACCESS_KEY,
            aws_secret_access_key=SECRET_KEY,
            region_name="us-east-1",
        )

    def __enter__(self) -> S3:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def new_bucket(self) -> str:
        name = f"bucket-{uuid.uuid4().hex[:12]}"
        self.client.create_bucket(Bucket=name)
        return name

    def keys(self, bucket: str, prefix: str = "") -> list[str]:
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        return [entry["Key"] for page in pages for entry in page.get("Contents", [])]

    @contextmanager
    def meddling(self, bucket: str, meddler: Meddler) -> Iterator[None]:
        self.meddlers[bucket] = meddler
        try:
            yield
        finally:
            del self.meddlers[bucket]

    @contextmanager
    def watching(self, bucket: str, delay: float = 0) -> Iterator[list[Exchange]]:
        """Records the bucket's requests, and makes each take `delay` seconds longer."""
        exchanges: list[Exchange] = []

        def record(request: Request, serve: Callable[[], Response]) -> Response:
            exchange = Exchange(request.method, request.full_path.rstrip("?"), time.monotonic())
            exchanges.append(exchange)
            time.sleep(delay)
            response = serve()
            exchange.response_bytes, exchange.ended = len(response.get_data()), time.monotonic()
            return response

        with self.meddling(bucket, record):
            yield exchanges

    def _handle(self, request: Request) -> Response:
        def serve() -> Response:
            with self._one_at_a_time:
                return Response.from_app(self._moto, request.environ, buffered=True)

        meddler = self.meddlers.get(request.path.split("/")[1])
        return meddler(request, serve) if meddler else serve()
