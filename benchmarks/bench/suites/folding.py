"""Queries under the merge engines that fold a key's versions into one row."""

from __future__ import annotations

from collections.abc import Iterator

from bench import queries
from bench.context import Context, Timings
from bench.data import FOLDING_ENGINES, link_copy, table_path
from bench.engines import PEERS
from bench.report import OURS, Figure, speedup, within

DEDUPLICATE = "deduplicate"
PEER_TARGET = 3
DEDUPLICATE_LIMIT = 1.5


def run(context: Context) -> Iterator[Figure]:
    warehouse = link_copy(context.data.folding(), context.new_warehouse())
    link_copy(table_path(context.data.upserted(), "lineitem"), table_path(warehouse, "lineitem"))
    timings = Timings()
    for name in (OURS, *context.peers):
        with context.start(name, warehouse) as engine:
            for suffix, options in FOLDING_ENGINES.items():
                table = f"lineitem_{suffix}"
                for query_name, query in queries.ANALYTIC.items():
                    work = f"{query_name}, {options['merge-engine']}"
                    engine.query(query(0, table))
                    if name == OURS:
                        engine.query(query(0))
                    for n in range(1, 1 + context.repeats_of(name)):
                        timings.query(work, name, engine, query(n, table))
                        if name == OURS:
                            timings.query(work, DEDUPLICATE, engine, query(n))
    for work in timings.works():
        seconds = timings.medians(work)
        plain = seconds.pop(DEDUPLICATE)
        yield speedup(work, seconds, PEERS, PEER_TARGET)
        yield within(work, seconds[OURS], plain, DEDUPLICATE, DEDUPLICATE_LIMIT)
