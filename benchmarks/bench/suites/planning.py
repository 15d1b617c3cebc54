"""One partition of a table with very many files. EXPLAIN plans the scan and reads no data."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from bench.answers import check
from bench.context import Context, Timings
from bench.data import FILES_PER_PARTITION
from bench.engines import RUST
from bench.report import OURS, Figure, speedup, under

COLD, WARM, WHOLE = "Plan, first after start", "Plan, warm", "Whole query, warm"
STARTS = 3
WARM_LIMIT_SECONDS = 0.020


def run(context: Context) -> Iterator[Figure]:
    partitions = context.data.partitions
    timings = Timings()
    for name in (OURS, *context.only(RUST)):
        for start in range(STARTS):
            # A prime stride visits partitions all over the table.
            parts = [(start * 101 + n * 379) % partitions for n in range(1 + 2 * context.repeats)]
            with context.start(name, context.data.many_files()) as engine:
                for n, part in enumerate(parts):
                    seconds, _ = engine.query(f"EXPLAIN {_query(part)}")
                    timings.add(WARM if n else COLD, name, seconds)
                for part in parts:
                    seconds, answer = engine.query(_query(part))
                    check(WHOLE, answer, [(FILES_PER_PARTITION, FILES_PER_PARTITION * part)])
                    timings.add(WHOLE, name, seconds)
    files = f"{partitions * FILES_PER_PARTITION:,} files"
    yield speedup(f"{COLD}, {files}", timings.medians(COLD), [RUST], 2)
    warm = timings.medians(WARM)
    yield replace(under(f"{WARM}, {files}", warm[OURS], WARM_LIMIT_SECONDS), seconds=warm)
    yield speedup(f"{WHOLE}, {FILES_PER_PARTITION} files read", timings.medians(WHOLE), [RUST])


def _query(part: int) -> str:
    return f"SELECT count(*), sum(v) FROM events WHERE part = {part}"
