"""Data far larger than the memory limit: one ingest of about 10 GB, then all TPC-H queries."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import geometric_mean

from bench import memory
from bench.context import Context, Timings
from bench.engines import DUCKDB, PaimonFlight, in_new_process, timed
from bench.report import OURS, Figure, progress
from bench.suites.tpch import MEAN
from harness import Server, tpch

LIMIT_MB = 2048


def run(context: Context) -> Iterator[Figure]:
    files, timings = context.data.tpch_tenfold(), Timings()
    flags = ("--memory-limit", f"{LIMIT_MB}mb")
    with context.serve(context.new_warehouse(), *flags) as server, server.connect() as client:
        engine = PaimonFlight(client)
        seconds, size = timed(lambda: tpch.load(client, {"lineitem": files["lineitem"]}))
        yield Figure("Ingest `lineitem`", {OURS: seconds}, f"{size / 1e9:.1f} GB of Arrow")
        tpch.load(client, {table: path for table, path in files.items() if table != "lineitem"})
        yield _peak("Peak memory after the loads", server)
        for work, sql in tpch.queries().items():
            progress(work)
            timings.query(work, OURS, engine, sql)
        yield _peak("Peak memory after the queries", server)
    with in_new_process(DUCKDB, files) as duckdb:
        for work, sql in tpch.queries().items():
            timings.query(work, DUCKDB, duckdb, sql)
    times = [timings.medians(work) for work in timings.works()]
    yield Figure(MEAN, {name: geometric_mean(one[name] for one in times) for name in times[0]})
    slowest = max(timings.works(), key=lambda work: timings.medians(work)[OURS])
    yield Figure(f"The slowest, {slowest}", timings.medians(slowest))


def _peak(work: str, server: Server) -> Figure:
    megabytes = memory.peak_megabytes(server.process.pid)
    return Figure(work, {}, f"{megabytes} MB", f"under {LIMIT_MB} MB", megabytes < LIMIT_MB)
