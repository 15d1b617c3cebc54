"""The 22 TPC-H queries: with uncompacted upserts, without, and at ten times the scale."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import geometric_mean

from bench.context import Context, Timings
from bench.engines import DATAFUSION, DUCKDB, PEERS, RUST, SPARK, Engine, in_new_process
from bench.report import OURS, Figure, speedup, within
from harness import tpch

BASELINE = "baseline"
MEAN = "Geometric mean"
REPEATS = 3
SLOWDOWN_LIMIT = 1.05
# A sixth of the large tables' files, and a twentieth of their rows as Arrow.
SMALL_CACHE_MB = 512
GROWTH_LIMIT = 10


@dataclass
class Run:
    first: Timings = field(default_factory=Timings)
    warm: Timings = field(default_factory=Timings)
    peak_megabytes: dict[str, int] = field(default_factory=dict)

    def time(self, name: str, engine: Engine, repeats: int) -> None:
        for work, sql in tpch.queries().items():
            self.first.query(work, name, engine, sql)
            for _ in range(repeats):
                self.warm.query(work, name, engine, sql)
        if name != SPARK:
            self.peak_megabytes[name] = engine.peak_megabytes()

    def medians(self) -> dict[str, dict[str, float]]:
        """An engine without repeats counts with its first run."""
        works = self.first.works()
        return {work: self.first.medians(work) | self.warm.medians(work) for work in works}

    def memory(self) -> Figure:
        peaks = ", ".join(f"{name} {size:,} MB" for name, size in self.peak_megabytes.items())
        return Figure("Peak memory", {}, peaks)


def means(times: Mapping[str, Mapping[str, float]]) -> dict[str, float]:
    return {name: geometric_mean(one[name] for one in times.values()) for name in times["Q1"]}


def upserted(context: Context) -> Iterator[Figure]:
    baseline = [BASELINE] if context.baseline else []
    run = _run(context, context.data.tpch(), [OURS, *baseline, *context.peers, DATAFUSION, DUCKDB])
    mean = means(run.medians())
    for work, seconds in run.medians().items():
        yield speedup(work, seconds, PEERS, 1.5)
    yield speedup(MEAN, mean, PEERS, 4)
    first = means({work: run.first.medians(work) for work in run.first.works()})
    yield speedup("Mean of first runs", first, PEERS)
    yield replace(speedup("Mean, against DataFusion", mean, [DATAFUSION], 1), seconds={})
    yield replace(speedup("Mean, against DuckDB", mean, [DUCKDB]), seconds={})
    if context.baseline:
        yield within(MEAN, mean[OURS], mean[BASELINE], "the baseline", SLOWDOWN_LIMIT)
    yield run.memory()


def settled(context: Context) -> Iterator[Figure]:
    for title, keyed in {"Append tables": False, "Fully compacted": True}.items():
        times = _run(
            context, context.data.tpch_settled(keyed), [OURS, *context.only(RUST)]
        ).medians()
        yield from _summary(title, times)


def large(context: Context) -> Iterator[Figure]:
    """Growth is measured against the usual scale with a tenth of the cache."""
    run, small = Run(), Run()
    with context.start(
        OURS, context.data.tpch(), "--cache-size", f"{SMALL_CACHE_MB // 10}mb"
    ) as engine:
        small.time(OURS, engine, 1)
    warehouse = context.data.tpch_large(context.binary)
    for name in (OURS, *context.only(RUST)):
        with context.start(name, warehouse, "--cache-size", f"{SMALL_CACHE_MB}mb") as engine:
            run.time(name, engine, 1 if name == OURS else 0)
    yield from _summary("Ten times the scale", run.medians())
    mean, base = (means(each.medians())[OURS] for each in (run, small))
    yield within("Growth of the mean", mean, base, "that of a tenth", GROWTH_LIMIT)
    yield run.memory()
    growth = run.peak_megabytes[OURS] / small.peak_megabytes[OURS]
    yield Figure(
        "Growth of peak memory",
        {},
        f"{growth:.1f} times",
        f"at most {GROWTH_LIMIT}",
        growth <= GROWTH_LIMIT,
    )


def _summary(title: str, times: Mapping[str, Mapping[str, float]]) -> Iterator[Figure]:
    yield speedup(f"{title}: geometric mean", means(times), PEERS, 2)
    closest = min(times, key=lambda work: times[work].get(RUST, 1) / times[work][OURS])
    yield speedup(f"{title}: the closest, {closest}", times[closest], PEERS)


def _run(context: Context, warehouse: Path, names: Sequence[str]) -> Run:
    run = Run()
    for name in names:
        with _start(context, name, warehouse) as engine:
            run.time(name, engine, {SPARK: 0, RUST: 1}.get(name, min(context.repeats, REPEATS)))
    return run


def _start(context: Context, name: str, warehouse: Path) -> AbstractContextManager[Engine]:
    if name in (DATAFUSION, DUCKDB):
        return in_new_process(name, context.data.tpch_merged())
    if name == BASELINE and context.baseline:
        return replace(context, binary=context.baseline).start(OURS, warehouse)
    return context.start(name, warehouse)
