"""A coordinator and its workers, as processes on loopback."""

from __future__ import annotations

import secrets
import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness.server import Server


class Cluster:
    """`flags` go to every process. Leaving a `with` block kills them all."""

    def __init__(
        self, binary: Path, warehouse: Path, *flags: str, logs: Path | None = None
    ) -> None:
        self.binary, self.warehouse, self.logs = binary, warehouse, logs
        with tempfile.NamedTemporaryFile("w", dir=logs or warehouse.parent, delete=False) as file:
            file.write(secrets.token_hex(16))
        self.flags = ("--cluster-secret-file", file.name, *flags)
        self.processes: list[Server] = []

    def __enter__(self) -> Cluster:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes:
            process.kill()

    def worker(self, *flags: str, port: int = 0, core: int | None = None) -> Server:
        return self._start("worker", flags, port, core)

    def coordinator(self, workers: Sequence[Server | str], *flags: str) -> Server:
        addresses = ",".join(each if isinstance(each, str) else each.address for each in workers)
        return self._start("serve", ("--workers", addresses, *flags), 0, None)

    def _start(self, role: str, flags: Sequence[str], port: int, core: int | None) -> Server:
        flags = (*self.flags, *flags)
        self.processes.append(
            Server(
                self.binary, self.warehouse, *flags, logs=self.logs, port=port, role=role, core=core
            )
        )
        return self.processes[-1]
