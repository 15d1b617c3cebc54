"""Java Paimon's REST catalog server, and a proxy that records and disturbs calls to it."""

from __future__ import annotations

import json
import subprocess
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from harness import java
from harness.server import HOST, ROOT

SOURCES = ROOT / "integration-tests" / "java" / "rest"
TOKEN = "open-sesame"
WAREHOUSE = "main"


def jars() -> list[Path]:
    extra = [
        "org.apache.paimon:paimon-core:1.2.0:jar:tests",
        "com.squareup.okhttp3:mockwebserver:4.12.0",
        "com.squareup.okhttp3:okhttp:4.12.0",
        "com.squareup.okio:okio-jvm:3.6.0",
        "org.jetbrains.kotlin:kotlin-stdlib:1.9.10",
        "junit:junit:4.13.2",
    ]
    return [*java.paimon_jars("1.2.0"), *map(java.jar, extra)]


def catalog_options(port: int) -> dict[str, str]:
    return {
        "metastore": "rest",
        "uri": f"http://{HOST}:{port}",
        "warehouse": WAREHOUSE,
        "token.provider": "bear",
        "token": TOKEN,
    }


@dataclass
class Call:
    method: str
    path: str
    body: Any = None
    headers: dict[str, str] | None = None


Answer = tuple[int, Any]


class RestServer:
    """Keeps its tables under `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        command = ["java", *java.QUICK_START, "-Xmx512m", "-cp", java.classpath(SOURCES, jars())]
        self._process = subprocess.Popen(
            [*command, "RestServer", folder.as_uri(), TOKEN, WAREHOUSE],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert self._process.stdout
        self.port = int(self._process.stdout.readline())
        self.options = catalog_options(self.port)

    def send(self, call: Call) -> Answer:
        connection = HTTPConnection(HOST, self.port, timeout=60)
        try:
            body = None if call.body is None else json.dumps(call.body)
            token = (call.headers or {}).get("authorization", f"Bearer {TOKEN}")
            connection.request(call.method, call.path, body, {"Authorization": token})
            response = connection.getresponse()
            text = response.read()
            return response.status, json.loads(text) if text.startswith(b"{") else None
        finally:
            connection.close()

    def clear(self) -> None:
        while names := self.send(Call("GET", "/v1/paimon/databases"))[1]["databases"]:
            for name in names:
                assert self.send(Call("DELETE", f"/v1/paimon/databases/{name}"))[0] == 200

    def close(self) -> None:
        self._process.communicate()


class RestProxy:
    """Passes each call to `handle`, which may be replaced. If that gives None, it hangs up."""

    def __init__(self, server: RestServer) -> None:
        self.calls: list[Call] = []
        self.handle: Callable[[Call], Answer | None] = server.send
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            def relay(self) -> None:
                text = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                call = Call(self.command, self.path, json.loads(text) if text else None, headers)
                proxy.calls.append(call)
                if answer := proxy.handle(call):
                    body = json.dumps(answer[1]).encode()
                    self.send_response_only(answer[0])
                    self.send_header("Content-Length", str(len(body)))
                    self.end_headers()
                    self.wfile.write(body)

            do_GET = do_POST = do_DELETE = relay

        self._http = ThreadingHTTPServer((HOST, 0), Handler)
        self.options = catalog_options(self._http.server_port)
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()

    def close(self) -> None:
        self._http.shutdown()
        self._http.server_close()
