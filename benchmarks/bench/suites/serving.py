"""Short statements: round trips, batches, and many clients at once."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from statistics import median, quantiles
from threading import Barrier

from bench import queries
from bench.answers import check
from bench.context import Context
from bench.data import link_copy
from bench.engines import timed
from bench.jdbc import time_jdbc
from bench.report import OURS, Figure, duration, under
from harness import Server

ROUND_TRIPS = 500
BATCH_ROWS = 10_000
CLIENTS, HEAVY_CLIENTS = 64, 8
CROWD_SECONDS = 10
STARVED_SECONDS = 1

Key = tuple[int, int]


def run(context: Context) -> Iterator[Figure]:
    keys = context.data.sample_keys(ROUND_TRIPS)
    warehouse = link_copy(context.data.upserted(), context.new_warehouse())
    with context.serve(warehouse) as server:
        yield from _round_trips(server, keys)
        yield from _batches(server, context.repeats)
        yield from _crowd(server, keys)


def _round_trips(server: Server, keys: Sequence[Key]) -> Iterator[Figure]:
    with server.connect() as client, client.connection.cursor() as cursor:

        def round_trip(sql: str, parameters: Key | None, expected: Sequence[int]) -> float:
            # A cursor prepares again only when its SQL changes.
            seconds, result = timed(lambda: cursor.execute(sql, parameters).fetch_arrow_table())
            check(sql, result.column(0).to_pylist(), expected)
            return seconds

        times = [round_trip(f"SELECT {n}", None, [n]) for n in range(ROUND_TRIPS)]
        yield Figure("`SELECT n`, prepared anew each time", {OURS: median(times)})
        times = [round_trip("SELECT 1", None, [1]) for _ in range(ROUND_TRIPS)]
        yield under("`SELECT 1`", median(times), 0.002)
        times = [round_trip(queries.lookup("?", "?"), key, key[:1]) for key in keys]
        yield under("Prepared key lookup", median(times), 0.003)


def _batches(server: Server, repeats: int) -> Iterator[Figure]:
    with server.connect() as client:
        client.run(
            "CREATE TABLE batch (id BIGINT, name STRING, amount DOUBLE)"
            " TBLPROPERTIES ('primary-key' = 'id')"
        )
        first, *later = time_jdbc(server, repeats + 1, "batch", BATCH_ROWS, BATCH_ROWS)
        check("batches", client.value("SELECT count(*) FROM batch"), (repeats + 1) * BATCH_ROWS)
    yield under(f"JDBC `executeBatch` of {BATCH_ROWS:,} rows", median(later), 0.5)
    yield Figure("The same, first in a new JVM", {OURS: first})


def _crowd(server: Server, keys: Sequence[Key]) -> Iterator[Figure]:
    """Most clients look up keys while the others run Q1. Any error fails the suite."""
    with ThreadPoolExecutor(CLIENTS) as pool:
        client = partial(_run_client, server, keys, Barrier(CLIENTS, timeout=60))
        times = list(pool.map(client, range(CLIENTS)))
    heavy = [seconds for client_times in times[:HEAVY_CLIENTS] for seconds in client_times]
    short = [seconds for client_times in times[HEAVY_CLIENTS:] for seconds in client_times]
    p99 = quantiles(short, n=100)[-1]
    yield Figure(
        f"{CLIENTS} clients: {CLIENTS - HEAVY_CLIENTS} look up keys",
        {OURS: median(short)},
        f"{len(short)} done, no errors, p99 {duration(p99)}, slowest {duration(max(short))}",
        f"p99 under {duration(STARVED_SECONDS)}",
        p99 < STARVED_SECONDS,
    )
    yield Figure(
        f"{CLIENTS} clients: {HEAVY_CLIENTS} run Q1", {OURS: median(heavy)}, f"{len(heavy)} done"
    )


def _run_client(server: Server, keys: Sequence[Key], start: Barrier, number: int) -> list[float]:
    times: list[float] = []
    with server.connect() as client:
        start.wait()
        deadline = time.monotonic() + CROWD_SECONDS
        for n in count(number * 7):
            key = keys[n % len(keys)]
            heavy = number < HEAVY_CLIENTS
            sql = queries.q1(n % 20) if heavy else queries.lookup(*key)
            seconds, result = timed(partial(client.query, sql))
            check(sql, result.column(0).to_pylist(), ["A", "N", "N", "R"] if heavy else key[:1])
            times.append(seconds)
            if time.monotonic() > deadline:
                break
    return times
