"""Bulk loads, an upsert and one-row commits, each engine in a warehouse of its own."""

from __future__ import annotations

from collections.abc import Iterator

from bench.answers import check
from bench.context import Context, Timings
from bench.data import COLUMNS, KEY, KEY_OPTIONS
from bench.engines import PEERS, SPARK
from bench.report import OURS, Figure, speedup

APPEND, KEYED = "Load `lineitem`, append table", "Load `lineitem`, primary key"
UPSERT, COMMIT = "Upsert 5%", "One-row commit"
COMMITS = 20


def run(context: Context) -> Iterator[Figure]:
    timings = Timings()
    base, *upserts = context.data.commits
    for name in (OURS, *context.peers):
        with context.start(name, context.new_warehouse()) as engine:
            engine.create("small", "id BIGINT, v STRING", ["id"], {**KEY_OPTIONS, "bucket": "1"})
            for n in range(COMMITS):
                timings.add(COMMIT, name, engine.query(f"INSERT INTO small VALUES ({n}, 'x')")[0])
            check(COMMIT, engine.query("SELECT count(*) FROM small")[1], [(COMMITS,)])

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
    for work in (APPEND, KEYED, UPSERT, COMMIT):
        yield speedup(work, timings.medians(work), PEERS)
