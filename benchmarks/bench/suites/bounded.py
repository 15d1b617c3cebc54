"""Data far larger than the memory limit: one ingest of about 10 GB, then all TPC-H queries."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

import pyarrow as pa
import pyarrow.parquet as pq

from bench import memory
from bench.context import Context, Timings
from bench.data import TPCH_KEYS, sql_columns
from bench.engines import DUCKDB, INGEST_BATCH_ROWS, PaimonFlight, in_new_process, timed
from bench.report import OURS, Figure, progress
from bench.suites.tpch import MEAN, queries
from harness import Client, Server

LIMIT_MB = 2048


def run(context: Context) -> Iterator[Figure]:
    files, timings = context.data.tpch_tenfold(), Timings()
    flags = ("--memory-limit", f"{LIMIT_MB}mb")
    with context.serve(context.new_warehouse(), *flags) as server, server.connect() as client:
        engine = PaimonFlight(client)
        for table, key in TPCH_KEYS.items():
            engine.create(table, sql_columns(files[table]), key, {"bucket": "4"})
            seconds, size = _stream(client, table, files[table])
            if table == "lineitem":
                yield Figure("Ingest `lineitem`", {OURS: seconds}, f"{size / 1e9:.1f} GB of Arrow")
        yield _peak("Peak memory after the loads", server)
        for work, sql in queries().items():
            progress(work)
            timings.query(work, OURS, engine, sql)
        yield _peak("Peak memory after the queries", server)
    with in_new_process(DUCKDB, files) as duckdb:
        for work, sql in queries().items():
            timings.query(work, DUCKDB, duckdb, sql)
    times = [timings.medians(work) for work in timings.works()]
    yield Figure(MEAN, {name: geometric_mean(one[name] for one in times) for name in times[0]})
    slowest = max(timings.works(), key=lambda work: timings.medians(work)[OURS])
    yield Figure(f"The slowest, {slowest}", timings.medians(slowest))


def _stream(client: Client, table: str, path: Path) -> tuple[float, int]:
    """The time includes reading the file, which the client does as it sends."""
    file, sizes = pq.ParquetFile(path), []

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in file.iter_batches(INGEST_BATCH_ROWS // 2):
            sizes.append(batch.nbytes)
            yield batch

    reader = pa.RecordBatchReader.from_batches(file.schema_arrow, batches())
    return timed(lambda: client.ingest(table, reader))[0], sum(sizes)


def _peak(work: str, server: Server) -> Figure:
    megabytes = memory.peak_megabytes(server)
    return Figure(work, {}, f"{megabytes} MB", f"under {LIMIT_MB} MB", megabytes < LIMIT_MB)
