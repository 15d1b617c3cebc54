"""The server as a child process on a free loopback port."""

from __future__ import annotations

import re
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from tempfile import NamedTemporaryFile

from harness.client import Client

ROOT = Path(__file__).resolve().parents[2]
HOST = "127.0.0.1"
START_TIMEOUT_SECONDS = 60


def catalog_flags(name: str, options: Mapping[str, object]) -> list[str]:
    """The flags that define a catalog, as on a `spark-sql` command line."""
    prefix = f"spark.sql.catalog.{name}"
    settings = [f"{prefix}=org.apache.paimon.spark.SparkCatalog"]
    settings += [f"{prefix}.{key}={value}" for key, value in options.items()]
    return [word for setting in settings for word in ("--conf", setting)]


class Server:
    """Starts `serve` or `worker`, and waits until it listens. Leaving a `with` block kills it."""

    def __init__(
        self,
        binary: Path,
        warehouse: Path,
        *flags: str,
        logs: Path | None = None,
        port: int = 0,
        role: str = "serve",
        core: int | None = None,
    ) -> None:
        self.warehouse = warehouse
        listen = f"{HOST}:{port}"
        command = [str(binary), role, "--warehouse", str(warehouse), "--listen", listen]
        if core is not None:
            command = ["taskset", "--cpu-list", str(core), *command]
        with NamedTemporaryFile(dir=logs or warehouse.parent, suffix=".log", delete=False) as log:
            self.log_path = Path(log.name)
            self.process = subprocess.Popen([*command, *flags], stdout=log, stderr=log)
        self.port = self._announced_port()
        self.address = f"{HOST}:{self.port}"
        self.uri = f"grpc://{self.address}"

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

    def _announced_port(self) -> int:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            if announced := re.search(rf"{re.escape(HOST)}:([1-9]\d*)\n", self.log()):
                return int(announced[1])
            time.sleep(0.005)
        self.kill()
        raise RuntimeError(f"the server did not start:\n{self.log()}")
