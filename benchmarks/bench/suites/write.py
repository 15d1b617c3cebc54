"""Bulk loads and an upsert, each engine in a warehouse of its own."""

from __future__ import annotations

from collections.abc import Iterator

from bench.context import Context, Timings
from bench.data import COLUMNS, KEY, KEY_OPTIONS
from bench.engines import PEERS, SPARK
from bench.report import OURS, Figure, speedup

APPEND, KEYED = "Load `lineitem`, append table", "Load `lineitem`, primary key"
UPSERT = "Upsert 5%"


def run(context: Context) -> Iterator[Figure]:
    timings = Timings()
    base, *upserts = context.data.commits
    for name in (OURS, *context.peers):
        with context.start(name, context.new_warehouse()) as engine:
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
    for work in (APPEND, KEYED, UPSERT):
        yield speedup(work, timings.medians(work), PEERS)
