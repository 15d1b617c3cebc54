"""The 22 TPC-H queries on primary-key tables, of which `lineitem` and `orders` have upserts."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from statistics import geometric_mean
from zipfile import ZipFile

from bench.context import Context, Timings
from bench.engines import DATAFUSION, DUCKDB, RUST, Engine, in_new_process
from bench.report import OURS, Figure, speedup, within
from harness import java

BASELINE = "baseline"
MEAN = "Geometric mean"
MOST_REPEATS = 3
SLOWDOWN_LIMIT = 1.05


def run(context: Context) -> Iterator[Figure]:
    texts, timings = queries(), Timings()
    names = [
        OURS,
        *([BASELINE] if context.baseline else []),
        *context.only(RUST),
        DATAFUSION,
        DUCKDB,
    ]
    for name in names:
        with _start(context, name) as engine:
            for work, sql in texts.items():
                engine.query(sql)
                for _ in range(1 if name == RUST else min(context.repeats, MOST_REPEATS)):
                    timings.query(work, name, engine, sql)
    medians = {work: timings.medians(work) for work in texts}
    means = {name: geometric_mean(seconds[name] for seconds in medians.values()) for name in names}
    for work, seconds in {**medians, MEAN: means}.items():
        yield speedup(work, seconds, [RUST])
    if context.baseline:
        yield within(MEAN, means[OURS], means[BASELINE], "the baseline", SLOWDOWN_LIMIT)
    yield within(MEAN, means[OURS], means[DATAFUSION], "DataFusion", SLOWDOWN_LIMIT)


def _start(context: Context, name: str) -> AbstractContextManager[Engine]:
    if name in (DATAFUSION, DUCKDB):
        return in_new_process(name, context.data.tpch_merged())
    if name == BASELINE and context.baseline:
        return replace(context, binary=context.baseline).start(OURS, context.data.tpch())
    return context.start(name, context.data.tpch())


def queries() -> dict[str, str]:
    """Spark's texts, with the specification's constants. DataFusion lacks `year`."""
    with ZipFile(java.jar(java.SPARK_TESTS)) as jar:
        texts = {f"Q{n}": jar.read(f"tpch/q{n}.sql").decode() for n in range(1, 23)}
    return {work: re.sub(r"\byear\(", "extract(year from ", sql) for work, sql in texts.items()}
