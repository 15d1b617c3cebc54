"""The table of the scan suites on S3, with 30 ms added to each request."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from bench import queries
from bench.answers import check
from bench.context import Context, Timings
from bench.data import link_copy
from bench.engines import RUST, Engine, PaimonFlight, in_new_process, timed
from bench.report import OURS, Figure, speedup, within
from bench.slow_s3 import slow_s3
from harness import Client
from harness.server import catalog_flags

DELAY = 0.03
STARTS = 3
COLD, WARM, COUNT = "Q6, first query after start", "Q6", "`count(*)`, prepared"
COLD_TARGET = 2
# Half a request's time is left for the work between the requests.
WARM_LIMIT, COMMIT_LIMIT = 1.5, 4.5


def run(context: Context) -> Iterator[Figure]:
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    warehouse = context.new_warehouse().with_name("bucket") / "warehouse"
    link_copy(context.data.upserted(), warehouse)
    with context.start(OURS, warehouse) as local:
        local.create("small", "id INT, v INT", ["id"], {"bucket": "1"})

    timings = Timings()
    with slow_s3(warehouse, DELAY) as options:
        for name in (OURS, *context.only(RUST)):
            for start in range(STARTS):
                with _start(context, name, options) as engine:
                    timings.query(COLD, name, engine, queries.q6(start))
                    for n in range(1 + context.repeats if start == 0 else 0):
                        timings.query(
                            WARM if n else "warm-up", name, engine, queries.q6(STARTS + n)
                        )
        yield speedup(COLD, timings.medians(COLD), [RUST], COLD_TARGET)
        yield speedup(WARM, timings.medians(WARM), [RUST])

        with _connect(context, options) as client, client.connection.cursor() as cursor:
            # A cursor prepares a statement only when its text changes.
            for n in range(1 + context.repeats):
                seconds, count = timed(lambda: cursor.execute(queries.COUNT).fetchone())
                check(COUNT, count[0], context.data.rows)
                timings.add(COUNT if n else "warm-up", OURS, seconds)
            for n in range(1 + context.repeats):
                seconds, _ = timed(partial(client.run, f"INSERT INTO small VALUES ({n}, {n})"))
                timings.add("INSERT" if n else "warm-up", OURS, seconds)
            check("INSERT", client.value("SELECT count(*) FROM small"), 1 + context.repeats)
        yield within(COUNT, timings.medians(COUNT)[OURS], DELAY, "a request", WARM_LIMIT)
        seconds = timings.medians("INSERT")[OURS]
        yield within("One-row INSERT", seconds, DELAY, "a request", COMMIT_LIMIT)


@contextmanager
def _start(context: Context, name: str, options: Mapping[str, str]) -> Iterator[Engine]:
    if name == RUST:
        with in_new_process(RUST, options["warehouse"], options) as peer:
            yield peer
    else:
        with _connect(context, options) as client:
            yield PaimonFlight(client)


@contextmanager
def _connect(context: Context, options: Mapping[str, str]) -> Iterator[Client]:
    flags = [*catalog_flags("s3", options), "--conf", "spark.sql.defaultCatalog=s3"]
    with context.serve(context.new_warehouse(), *flags) as server, server.connect() as client:
        # The peer too has opened its catalog by the time that it is asked.
        client.run("SHOW DATABASES")
        yield client
