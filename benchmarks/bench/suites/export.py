"""Small and large results through each client."""

from __future__ import annotations

import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

import pyarrow.parquet as pq

from bench.answers import check
from bench.context import Context
from bench.engines import timed
from bench.jdbc import time_jdbc
from bench.queries import SELECT_ALL, lookup, q6
from bench.report import OURS, Figure
from harness import Server

# Enough for the JVM to compile the driver.
JDBC_REPEATS = 100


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
        yield from _small(context, server)


def _small(context: Context, server: Server) -> Iterator[Figure]:
    """The shell's times are those of its whole process."""

    def shell(sql: str, *target: str) -> float:
        command = [str(context.binary), "sql", *target, "--format", "csv", "-e", sql]
        seconds, output = timed(lambda: subprocess.check_output(command))
        check(f"shell, {sql}", len(output.splitlines()), 2)
        return seconds

    for work, sql in {"Q6": q6(0), "Key lookup": lookup(*context.data.sample_keys(1)[0])}.items():
        yield Figure(
            f"{work}, JDBC", {OURS: median(time_jdbc(server, JDBC_REPEATS, "export", sql, 1))}
        )
        for way, target in {
            "shell": ("--server", server.address),
            "shell without a server": ("--warehouse", str(server.warehouse)),
        }.items():
            times = [shell(sql, *target) for _ in range(context.repeats)]
            yield Figure(f"{work}, {way}", {OURS: median(times)})


def _count_rows(path: Path) -> int:
    if path.suffix == ".parquet":
        return int(pq.read_metadata(path).num_rows)
    with path.open("rb") as lines:
        return sum(1 for _ in lines) - (path.suffix == ".csv")
