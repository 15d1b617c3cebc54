"""Queries on a primary-key table with five overlapping sorted runs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq

from bench import memory, queries
from bench.answers import check
from bench.context import Context, Timings
from bench.data import COLUMNS, KEY, KEY_OPTIONS, link_copy
from bench.engines import DUCKDB, PEERS, RUST, SPARK, PaimonFlight
from bench.report import OURS, Figure, speedup, within

FIRST = "Q6, first query after start"
EXPORT = "`SELECT *`"
TARGETS = {
    FIRST: 2,
    "Q6": 5,
    "Q1": 3,
    "Top 10": 8,
    "`count(*)`": 50,
    "Key lookup": 4,
    "Selective filter on a value": 3,
    "Key range": 3,
    "LIMIT": 3,
    EXPORT: 1,
}
STARTS = 3
EXPORT_REPEATS = 3
SMALL_UPSERT_ROWS = 100
AFTER_UPSERT_LIMIT = 1.5
MEMORY_LIMIT_MB = 500


def java_files(context: Context) -> Iterator[Figure]:
    return _measure(context, context.data.upserted())


def own_files(context: Context) -> Iterator[Figure]:
    warehouse = context.new_warehouse()
    with context.start(OURS, warehouse) as engine:
        engine.create("lineitem", COLUMNS, KEY, KEY_OPTIONS)
        for commit in context.data.commits:
            engine.load("lineitem", commit)
    # Spark is the slower peer by far, and timing it once is enough.
    return _measure(replace(context, peers=context.only(RUST)), warehouse)


def _measure(context: Context, warehouse: Path) -> Iterator[Figure]:
    timings = Timings()
    for name in (OURS, *context.peers, DUCKDB):
        _time_engine(context, timings, name, warehouse)
    for work, target in TARGETS.items():
        yield speedup(work, timings.medians(work), PEERS, target)
    yield _export_memory(context, warehouse)
    yield _after_upsert(context, warehouse)


def _time_engine(context: Context, timings: Timings, name: str, warehouse: Path) -> None:
    slow = name == SPARK
    runs = range(1, 2 + context.repeats_of(name))
    keys = context.data.sample_keys(4 * context.repeats + 1)[: 4 * context.repeats_of(name) + 1]
    statements = {
        "Q6": [queries.q6(STARTS + n) for n in runs],
        "Q1": [queries.q1(n) for n in runs],
        "Top 10": [queries.top_ten(n) for n in runs],
        "`count(*)`": [queries.COUNT for _ in runs],
        "Selective filter on a value": [queries.selective(n) for n in runs],
        "Key range": [queries.key_range(n) for n in runs],
        "LIMIT": [queries.any_rows(n) for n in runs],
        "Key lookup": [queries.lookup(*key) for key in keys],
    }
    for start in range(1 if slow else STARTS):
        with context.start(name, warehouse) as engine:
            timings.query(FIRST, name, engine, queries.q6(start))
            if start > 0:
                continue
            for work, (warm_up, *repeats) in statements.items():
                engine.query(warm_up)
                for sql in repeats:
                    timings.query(work, name, engine, sql, only_count=work == "LIMIT")
            for _ in range(1 if slow else EXPORT_REPEATS):
                timings.query(EXPORT, name, engine, queries.SELECT_ALL)


def _export_memory(context: Context, warehouse: Path) -> Figure:
    with context.serve(warehouse, *memory.SMALL_CACHE) as server, server.connect() as client:
        check(EXPORT, client.query(queries.SELECT_ALL).num_rows, context.data.rows)
        return memory.peak(EXPORT, server, MEMORY_LIMIT_MB)


def _after_upsert(context: Context, warehouse: Path) -> Figure:
    """Upserts rows with their present values, so that the answers must stay the same."""
    rows = pq.read_table(context.data.merged)
    stride = len(rows) // SMALL_UPSERT_ROWS
    timings = Timings()
    copy = link_copy(warehouse, context.new_warehouse())
    with context.serve(copy) as server, server.connect() as client:
        engine = PaimonFlight(client)
        for n in range(3):
            engine.query(queries.q6(n))
        for n in range(3, 3 + context.repeats):
            timings.query("Q6", "warm", engine, queries.q6(n))
        for n in range(3, 3 + context.repeats):
            client.ingest("lineitem", rows.take(list(range(n, len(rows), stride))))
            timings.query("Q6", "after", engine, queries.q6(n))
    seconds = timings.medians("Q6")
    work = f"Q6 right after a {SMALL_UPSERT_ROWS}-row upsert"
    return within(work, seconds["after"], seconds["warm"], "warm", AFTER_UPSERT_LIMIT)
