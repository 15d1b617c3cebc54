"""Many clients that aggregate one table while another client upserts it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from statistics import median, quantiles

from bench.answers import check
from bench.context import Context
from bench.data import link_copy
from bench.engines import RUST, Engine, PaimonFlight
from bench.report import OURS, Figure, speedup
from bench.shapes import ROWS, SHAPES
from harness import Server

CLIENTS, SECONDS, TARGET = 32, 15, 2
UPSERT_ROWS, UPSERT_INTERVAL = 100, 0.25
QUERY = "SELECT label, count(*), sum(amount) FROM t WHERE score < {} GROUP BY label"

Connect = Callable[[], AbstractContextManager[Engine]]


def run(context: Context) -> Iterator[Figure]:
    [shape] = (shape for shape in SHAPES if shape.name == "travel")
    times, upserts = {}, {}
    for name in (OURS, *context.only(RUST)):
        warehouse = link_copy(context.data.shaped(shape), context.new_warehouse())
        with _connector(context, name, warehouse) as connect:
            times[name], upserts[name] = _measure(connect, round(ROWS * context.data.scale))
    yield speedup(
        "Query, median", {name: median(own) for name, own in times.items()}, [RUST], TARGET
    )
    p99 = {name: quantiles(own, n=100, method="inclusive")[-1] for name, own in times.items()}
    yield speedup("Query, 99th percentile", p99, [RUST], TARGET)
    yield speedup(
        "Upsert, median", {name: median(own) for name, own in upserts.items()}, [RUST], TARGET
    )


@contextmanager
def _connector(context: Context, name: str, warehouse: Path) -> Iterator[Connect]:
    if name == OURS:
        with context.serve(warehouse) as server:
            yield partial(_client, server)
    else:
        # Each thread that calls the peer is served by a thread of its process.
        with context.start(name, warehouse) as peer:
            yield lambda: nullcontext(peer)


@contextmanager
def _client(server: Server) -> Iterator[Engine]:
    with server.connect() as client:
        yield PaimonFlight(client)


def _measure(connect: Connect, rows: int) -> tuple[list[float], list[float]]:
    with connect() as engine:
        engine.query(QUERY.format(100))
    deadline = time.monotonic() + SECONDS

    def read(number: int) -> list[float]:
        times: list[float] = []
        with connect() as engine:
            while time.monotonic() < deadline:
                seconds, answer = engine.query(QUERY.format(101 + number + len(times)))
                check("rows of the dashboard", sum(row[1] for row in answer), rows)
                times.append(seconds)
        return times

    def upsert() -> list[float]:
        times: list[float] = []
        with connect() as engine:
            while time.monotonic() < deadline:
                ids = range(len(times), rows, rows // UPSERT_ROWS)
                values = ", ".join(f"({id_}, 'c', 1, 1, 1.5, 'label 1')" for id_ in ids)
                times.append(engine.query(f"INSERT INTO t VALUES {values}")[0])
                time.sleep(max(0, UPSERT_INTERVAL - times[-1]))
        return times

    with ThreadPoolExecutor(CLIENTS + 1) as pool:
        writer = pool.submit(upsert)
        return [each for own in pool.map(read, range(CLIENTS)) for each in own], writer.result()
