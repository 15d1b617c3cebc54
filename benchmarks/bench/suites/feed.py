"""Following commits, travelling through a long history, and expiring one."""

from __future__ import annotations

import ctypes
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import ceil, log2
from pathlib import Path
from statistics import median, quantiles

from bench.answers import check
from bench.context import Context, Timings
from bench.engines import SPARK, timed
from bench.report import OURS, Figure, speedup, under
from harness import Client, Server

FOLLOWED_COMMITS = 200
FOLLOWER_LIMIT_SECONDS = 0.050
EXPIRY_ROUNDS = 3
# The latest snapshot and the one that is found, each read at preparation and at execution.
FIXED_READS = 4
IN_OPEN = 0x20


def run(context: Context) -> Iterator[Figure]:
    expired, travelled = (max(20, round(n * context.data.scale)) for n in (1_000, 10_000))
    warehouse, shorter = context.new_warehouse(), context.new_warehouse()
    with context.serve(warehouse) as server, server.connect() as client:
        client.run("CREATE TABLE t (id BIGINT, v BIGINT) TBLPROPERTIES ('primary-key' = 'id')")
        _grow(client, expired + 1)
        # Waits for background compaction, so that the copy is of a table at rest.
        client.run("CALL sys.compact('t')")
        shutil.copytree(warehouse, shorter)
        _grow(client, travelled)
        yield from _time_travel(client, warehouse / "default.db/t/snapshot", context.repeats)
        yield from _follower(server, client)
    yield _expiry(context, shorter, expired)


def _grow(client: Client, snapshots: int) -> None:
    """One-row commits of scattered keys, and the compactions that they set off."""
    while (count := client.value("SELECT count(*) FROM `t$snapshots`")) < snapshots:
        for n in range(count, count + max(1, (snapshots - count) // 2)):
            client.run(f"INSERT INTO t VALUES ({n * 7919 % 1_000_003}, {n})")


def _follower(server: Server, writer: Client) -> Iterator[Figure]:
    sql = "SELECT v FROM paimon_changes('t', full => false, follow => true)"
    with server.connect() as reader, reader.connection.cursor() as cursor:
        batches = cursor.execute(sql).fetch_record_batch()

        def arrival() -> tuple[float, list[int]]:
            values = next(batch for batch in batches if batch.num_rows)["v"].to_pylist()
            return time.perf_counter(), values

        delays = []
        with ThreadPoolExecutor(1) as pool:
            for n in range(FOLLOWED_COMMITS):
                waiting, sent = pool.submit(arrival), time.perf_counter()
                writer.run(f"INSERT INTO t VALUES ({n}, {n})")
                arrived, values = waiting.result()
                if values != [n]:
                    raise AssertionError(f"the follower got {values} for commit {n}")
                delays.append(arrived - sent)
    work = "From sending an INSERT to a follower having its row"
    yield under(f"{work}, median", median(delays), FOLLOWER_LIMIT_SECONDS)
    yield under(f"{work}, 99th percentile", quantiles(delays, n=100)[-1], FOLLOWER_LIMIT_SECONDS)


def _time_travel(client: Client, snapshots: Path, repeats: int) -> Iterator[Figure]:
    history = client.rows("SELECT snapshot_id, commit_time FROM `t$snapshots` ORDER BY snapshot_id")
    times, most = [], 0
    for _, moment in history[:: max(1, len(history) // repeats)]:
        snapshot = max(number for number, committed in history if committed <= moment)
        sql = f"SELECT count(*), max(v) FROM t TIMESTAMP AS OF '{moment}'"
        opened = _watch_opens(snapshots)
        seconds, rows = timed(partial(client.rows, sql))
        times.append(seconds)
        most = max(most, len(opened()))
        if rows != client.rows(f"SELECT count(*), max(v) FROM t VERSION AS OF {snapshot}"):
            raise AssertionError(f"{sql} did not read snapshot {snapshot}")
    limit = ceil(log2(len(history))) + FIXED_READS
    work = f"TIMESTAMP AS OF among {len(history):,} snapshots"
    result = f"at most {most} snapshot files read"
    yield Figure(work, {OURS: median(times)}, result, f"log2 + {FIXED_READS}", 0 < most <= limit)


def _watch_opens(folder: Path) -> Callable[[], set[bytes]]:
    """Gives a function that ends the watch, and returns the snapshot files that were opened."""
    libc = ctypes.CDLL(None, use_errno=True)
    events = libc.inotify_init1(os.O_NONBLOCK)
    if libc.inotify_add_watch(events, bytes(folder), IN_OPEN) < 0:
        raise OSError(ctypes.get_errno(), f"cannot watch {folder}")

    def opened() -> set[bytes]:
        with open(events, "rb") as log:
            return set(re.findall(rb"snapshot-\d+", log.read()))

    return opened


def _expiry(context: Context, original: Path, count: int) -> Figure:
    work, timings = f"Expire {count:,} snapshots", Timings()
    for name in (OURS, *context.only(SPARK)):
        warehouse = context.new_warehouse()
        # The first round is not timed: it warms the JVM up.
        for n in range(1 + EXPIRY_ROUNDS):
            shutil.copytree(original / "default.db/t", warehouse / f"default.db/t{n}")
        os.sync()
        with context.start(name, warehouse) as engine:
            for n in range(1 + EXPIRY_ROUNDS):
                arguments = f"retain_max => 1, retain_min => 1, max_deletes => {count}"
                call = f"CALL sys.expire_snapshots(table => 'default.t{n}', {arguments})"
                seconds, answer = engine.query(call)
                check(work, answer, [(count,)])
                if n:
                    timings.add(work, name, seconds)
    return speedup(work, timings.medians(work), [SPARK], 2)
