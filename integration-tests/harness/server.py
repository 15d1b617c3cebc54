"""The server as a child process on a free loopback port."""

from __future__ import annotations

import socket
import subprocess
import time
from pathlib import Path

from harness.client import Client

ROOT = Path(__file__).resolve().parents[2]
HOST = "127.0.0.1"
START_TIMEOUT_SECONDS = 60


class Server:
    """Starts `paimon-flight serve` and waits until it listens. Leaving a `with` block kills it."""

    def __init__(
        self, binary: Path, warehouse: Path, *flags: str, logs: Path | None = None, port: int = 0
    ) -> None:
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((HOST, port))
            self.port: int = probe.getsockname()[1]
        self.address = f"{HOST}:{self.port}"
        self.uri = f"grpc://{self.address}"
        self.warehouse = warehouse
        self.log_path = (logs or warehouse.parent) / f"server-{self.port}.log"
        command = [str(binary), "serve", "--warehouse", str(warehouse), "--listen", self.address]
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen([*command, *flags], stdout=log, stderr=log)
        self._wait_until_listening()

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def connect(self, **db_kwargs: str) -> Client:
        return Client(self.uri, **db_kwargs)

    def log(self) -> str:
        return self.log_path.read_text()

    def kill(self) -> None:
        """SIGKILL: the server gets no chance to tidy up."""
        self.process.kill()
        self.process.wait()

    def _wait_until_listening(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex((HOST, self.port)) == 0:
                    return
            time.sleep(0.005)
        self.kill()
        raise RuntimeError(f"the server did not start:\n{self.log()}")
