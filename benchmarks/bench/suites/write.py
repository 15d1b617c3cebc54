"""Bulk loads and an upsert, each engine in a warehouse of its own."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from bench.context import Context, Timings
from bench.data import COLUMNS, KEY, KEY_OPTIONS, table_path
from bench.engines import PEERS, SPARK
from bench.report import OURS, Figure, speedup

APPEND, KEYED = "Load `lineitem`, append table", "Load `lineitem`, primary key"
UPSERT = "Upsert 5%"


def run(context: Context) -> Iterator[Figure]:
    timings = Timings()
    warehouses = {}
    base, *upserts = context.data.commits
    for name in (OURS, *context.peers):
        warehouses[name] = context.new_warehouse()
        with context.start(name, warehouses[name]) as engine:
            for n in range(1 if name == SPARK else 3):
                engine.create(f"appended_{n}", COLUMNS, [], {"bucket": "-1"})
                timings.add(APPEND, name, engine.load(f"appended_{n}", base))
                engine.create(f"keyed_{n}", COLUMNS, KEY, KEY_OPTIONS)
                timings.add(KEYED, name, engine.load(f"keyed_{n}", base))
            for upsert in upserts:
                timings.add(UPSERT, name, engine.load("keyed_0", upsert))
            for table in ("appended_0", "keyed_0"):
                totals = f"SELECT count(*), sum(l_quantity) FROM {table}"
                timings.query(table, name, engine, totals)
                timings.medians(table)
    for work, target in {KEYED: 2, APPEND: 1.3, UPSERT: 1.5}.items():
        yield speedup(work, timings.medians(work), PEERS, target)
    ours = _megabytes(warehouses[OURS], "appended_0")
    java = _megabytes(context.data.formats(), "lineitem_parquet")
    result = f"{ours:.0f} MB, and Java's {java:.0f} MB"
    yield Figure("Files of the append table", {}, result, "no larger", ours <= java)


def _megabytes(warehouse: Path, table: str) -> float:
    return sum(file.stat().st_size for file in table_path(warehouse, table).glob("*/data-*")) / 1e6
