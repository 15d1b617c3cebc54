"""All of `lineitem` through each client."""

from __future__ import annotations

import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from bench.answers import check
from bench.context import Context
from bench.engines import timed
from bench.jdbc import time_jdbc
from bench.queries import SELECT_ALL
from bench.report import OURS, Figure


def run(context: Context) -> Iterator[Figure]:
    rows = context.data.rows

    def figure(client_name: str, seconds: float) -> Figure:
        return Figure(client_name, {OURS: seconds}, f"{rows / seconds / 1e6:.2f} M rows/s")

    with context.serve(context.data.upserted()) as server:
        with server.connect() as client:
            client.query(SELECT_ALL)
            seconds, exported = timed(lambda: client.query(SELECT_ALL).num_rows)
        check("ADBC", exported, rows)
        yield figure("Python ADBC, to an Arrow table", seconds)

        [seconds] = time_jdbc(server, 1, "export", SELECT_ALL, rows)
        yield figure("JDBC, a getter on every value", seconds)

        shell = [str(context.binary), "sql", "--server", server.address, "-e", SELECT_ALL]
        for name in ("csv", "json", "parquet"):
            path = context.scratch / f"export.{name}"
            with path.open("wb") as output:
                command = [*shell, "--format", name]
                seconds, _ = timed(partial(subprocess.run, command, stdout=output, check=True))
            check(f"shell, {name}", _count_rows(path), rows)
            path.unlink()
            yield figure(f"Shell, `--format {name}` to a file", seconds)


def _count_rows(path: Path) -> int:
    if path.suffix == ".parquet":
        return int(pq.read_metadata(path).num_rows)
    with path.open("rb") as lines:
        return sum(1 for _ in lines) - (path.suffix == ".csv")
