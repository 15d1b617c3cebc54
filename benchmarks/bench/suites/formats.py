"""The same rows in append tables: as Parquet, as ORC, and behind a changed schema."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from bench import queries
from bench.context import Context, Timings
from bench.data import COLUMNS, FORMATS, link_copy, table_path
from bench.engines import PaimonFlight
from bench.report import OURS, Figure, within

ORC_LIMIT = 2
EVOLVED_LIMIT = 1.1
# A cache that holds no decoded column leaves the decoders to be compared.
CACHES = {"default cache": (), "8 MB cache": ("--cache-size", "8MB")}
EVOLUTION = (
    "ADD COLUMN l_note STRING FIRST",
    "DROP COLUMN l_shipinstruct",
    "RENAME COLUMN l_comment TO l_remark",
    "ALTER COLUMN l_shipdate AFTER l_orderkey",
    "ALTER COLUMN l_linenumber TYPE BIGINT",
    "ALTER COLUMN l_quantity TYPE DECIMAL(18,2)",
)


def run(context: Context) -> Iterator[Figure]:
    java = link_copy(context.data.formats(), context.new_warehouse())
    link_copy(table_path(java, "lineitem_parquet"), table_path(java, "lineitem_evolved"))
    with context.start(OURS, java) as engine:
        for change in EVOLUTION:
            engine.fetch(f"ALTER TABLE lineitem_evolved {change}")
    yield from _compare(context, java, "Java's files", {"orc": ORC_LIMIT, "evolved": EVOLVED_LIMIT})

    own = context.new_warehouse()
    with context.start(OURS, own) as engine:
        for name in FORMATS:
            engine.create(f"lineitem_{name}", COLUMNS, [], {"file.format": name})
            engine.load(f"lineitem_{name}", context.data.merged)
    yield from _compare(context, own, "own files", {"orc": ORC_LIMIT})


def _compare(
    context: Context, warehouse: Path, writer: str, limits: dict[str, float]
) -> Iterator[Figure]:
    for cache, flags in CACHES.items():
        timings = Timings()
        with context.serve(warehouse, *flags) as server, server.connect() as client:
            engine = PaimonFlight(client)
            # The tables take turns, so that a change in the machine's speed hits all alike.
            for work, query in queries.ANALYTIC.items():
                for n in range(2 + context.repeats):
                    for name in ("parquet", *limits):
                        label = work if n >= 2 else "warm-up"
                        timings.query(label, name, engine, query(n, f"lineitem_{name}"))
        for name, limit in limits.items():
            for work in queries.ANALYTIC:
                seconds = timings.medians(work)
                title = f"{work}, {name}, {writer}, {cache}"
                yield within(title, seconds[name], seconds["parquet"], "plain Parquet", limit)
