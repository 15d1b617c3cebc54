"""TPC-H at ten times the scale, on one and on two workers of one core each."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from bench.context import Context, Timings
from bench.engines import PaimonFlight
from bench.report import Figure
from harness import Server, tpch
from harness.cluster import Cluster

ONE, TWO = "one worker", "two workers"
TARGETS = {"Q1": 1.6, "Q6": 1.6, "Q12": 1.6, "Q14": 1.6, "Q3": None, "Q5": None, "Q13": None}
REPEATS = 2
# Each process keeps the cache that it would have alone, as on machines of their own.
FLAGS = ("--memory-limit", "6gb", "--cache-size", "512mb")
UNITS = {"B": 1, "KB": 2**10, "MB": 2**20, "GB": 2**30}


def run(context: Context) -> Iterator[Figure]:
    warehouse, timings = context.data.tpch_large(context.binary), Timings()
    first, second, *_ = sorted(os.sched_getaffinity(0))
    with Cluster(context.binary, warehouse, *FLAGS, logs=context.scratch) as cluster:
        _time(timings, ONE, cluster.coordinator([cluster.worker(core=first)]))
    with Cluster(context.binary, warehouse, *FLAGS, logs=context.scratch) as cluster:
        coordinator = cluster.coordinator([cluster.worker(core=core) for core in (first, second)])
        _time(timings, TWO, coordinator)
        with coordinator.connect() as client:
            for work, target in TARGETS.items():
                plan, seconds = (
                    client.value(f"EXPLAIN ANALYZE {tpch.queries()[work]}"),
                    timings.medians(work),
                )
                moved = re.findall(r"bytes_transferred=([\d.]+) ?(\w+)", plan)
                megabytes = sum(float(size) * UNITS[unit] for size, unit in moved) / 1e6
                ratio = seconds[ONE] / seconds[TWO]
                figure = Figure(work, seconds, f"{ratio:.2f}x, {megabytes:.3g} MB shuffled")
                yield (
                    replace(figure, target=f"{target}x", met=ratio >= target) if target else figure
                )


def _time(timings: Timings, name: str, server: Server) -> None:
    with server.connect() as client:
        engine, texts = PaimonFlight(client), tpch.queries()
        for work in TARGETS:
            engine.query(texts[work])
            for _ in range(REPEATS):
                timings.query(work, name, engine, texts[work])
