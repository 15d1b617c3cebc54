"""Whether a table slows down as one-row commits pile up."""

from __future__ import annotations

from collections.abc import Iterator

from bench.answers import check
from bench.context import Context, Timings
from bench.report import OURS, Figure, within

COMMIT, QUERY = "One-row commit", "Query right after a commit"
FEW = 100
WINDOW = 50
LIMIT = 2


def run(context: Context) -> Iterator[Figure]:
    many = max(2 * FEW, round(10_000 * context.data.scale))
    timings = Timings()
    with context.start(OURS, context.new_warehouse()) as engine:
        engine.create("t", "id BIGINT, v BIGINT", ["id"], {})
        for n in range(1, many + 1):
            # Scattered keys make the files overlap, so that compaction has to rewrite them.
            seconds, _ = engine.query(f"INSERT INTO t VALUES ({n * 7919 % 1_000_003}, {n})")
            stage, end = ("few", FEW) if n <= FEW else ("many", many)
            if n > end - WINDOW:
                timings.add(COMMIT, stage, seconds)
                seconds, answer = engine.query("SELECT count(*), max(v) FROM t")
                check(QUERY, answer, [(n, n)])
                timings.add(QUERY, stage, seconds)
    for work in (COMMIT, QUERY):
        times = timings.medians(work)
        title = f"{work}, after {many:,} commits"
        yield within(title, times["many"], times["few"], f"that after {FEW}", LIMIT)
