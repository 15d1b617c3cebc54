"""Small durable writes: one at a time, from many clients, and in one transaction."""

from __future__ import annotations

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median
from threading import Barrier

from adbc_driver_manager import AdbcStatement

from bench.answers import check
from bench.context import Context, Timings
from bench.data import KEY_OPTIONS
from bench.engines import PEERS, SPARK, PaimonFlight, Writer, timed
from bench.report import OURS, Figure, duration, speedup, under
from harness import Client, Server

COMMIT = "One-row commit"
COMMITS, SPARK_COMMITS = 100, 20
CLIENTS, CROWD_SECONDS, CROWD_TARGET = 32, 10, 1000
TRANSACTION_ROWS = 1000


def run(context: Context) -> Iterator[Figure]:
    yield _one_row(context)
    with context.serve(context.new_warehouse()) as server, server.connect() as client:
        yield _crowd(server, client, max(1, CROWD_SECONDS * min(1, context.data.scale)))
        yield _transaction(client, context.repeats)


def _create(engine: Writer, table: str) -> None:
    engine.create(table, "id BIGINT, v STRING", ["id"], {**KEY_OPTIONS, "bucket": "1"})


def _insert(table: str, key: int) -> str:
    return f"INSERT INTO {table} VALUES ({key}, 'x')"


def _one_row(context: Context) -> Figure:
    timings = Timings()
    for name in (OURS, *context.peers):
        commits = SPARK_COMMITS if name == SPARK else COMMITS
        with context.start(name, context.new_warehouse()) as engine:
            _create(engine, "small")
            for key in range(commits):
                timings.add(COMMIT, name, engine.query(_insert("small", key))[0])
            check(COMMIT, engine.query("SELECT count(*) FROM small")[1], [(commits,)])
    return speedup(COMMIT, timings.medians(COMMIT), PEERS, 3)


def _update(client: Client, sql: str) -> None:
    """One call, like JDBC's `executeUpdate`. A cursor would also prepare, fetch and close."""
    with AdbcStatement(client.connection.adbc_connection) as statement:
        statement.set_sql_query(sql)
        statement.execute_update()


def _crowd(server: Server, client: Client, seconds: float) -> Figure:
    _create(PaimonFlight(client), "crowd")
    start = Barrier(CLIENTS, timeout=60)

    def write(number: int) -> tuple[list[float], float]:
        times: list[float] = []
        with server.connect() as own:
            start.wait()
            began = time.monotonic()
            while time.monotonic() < began + seconds:
                sql = _insert("crowd", len(times) * CLIENTS + number)
                times.append(timed(partial(_update, own, sql))[0])
            return times, time.monotonic() - began

    with ThreadPoolExecutor(CLIENTS) as pool:
        results = list(pool.map(write, range(CLIENTS)))
    times = [each for own, _ in results for each in own]
    check("crowd", client.value("SELECT count(*) FROM crowd"), len(times))
    rate = len(times) / max(elapsed for _, elapsed in results)
    return Figure(
        f"{CLIENTS} clients insert single rows",
        {OURS: median(times)},
        f"{rate:,.0f} a second, slowest {duration(max(times))}",
        f"{CROWD_TARGET:,} a second",
        rate >= CROWD_TARGET,
    )


def _transaction(client: Client, repeats: int) -> Figure:
    _create(PaimonFlight(client), "batch")

    def transact(first: int) -> None:
        client.run("BEGIN")
        for key in range(first, first + TRANSACTION_ROWS):
            _update(client, _insert("batch", key))
        client.run("COMMIT")

    times = [timed(partial(transact, n * TRANSACTION_ROWS))[0] for n in range(repeats)]
    check("transaction", client.value("SELECT count(*) FROM batch"), repeats * TRANSACTION_ROWS)
    return under(f"Transaction of {TRANSACTION_ROWS:,} one-row INSERTs", median(times), 2)
