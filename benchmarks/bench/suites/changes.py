"""MERGE, UPDATE, DELETE and compaction, each on its own copy of the upserted `lineitem`."""

from __future__ import annotations

from collections.abc import Iterator
from decimal import Decimal
from statistics import median

import pyarrow.compute as pc
import pyarrow.parquet as pq

from bench import memory
from bench.answers import check
from bench.context import Context, Timings
from bench.data import COLUMNS, link_copy, table_path
from bench.engines import SPARK, Engine, PaimonFlight
from bench.queries import has_key
from bench.report import OURS, Figure, speedup, under

MERGE, COMPACTION = "MERGE of 5%", "Full compaction"
MERGE_SQL = """
    MERGE INTO lineitem t USING updates s
    ON t.l_orderkey = s.l_orderkey AND t.l_linenumber = s.l_linenumber
    WHEN MATCHED THEN UPDATE SET l_quantity = t.l_quantity + 1
    WHEN NOT MATCHED THEN INSERT *"""
SPARK_TARGET = 2
ONE_KEY_REPEATS = 20
ONE_KEY_LIMIT_SECONDS = 0.015


def run(context: Context) -> Iterator[Figure]:
    quantities = pq.read_table(context.data.merged, columns=["l_quantity"]).column(0)
    quantity: Decimal = pc.sum(quantities).as_py()
    yield from _one_key(context, quantity)
    timings = Timings()
    for name in (OURS, *context.only(SPARK)):
        _bulk(context, timings, name, quantity)
    for work in (MERGE, COMPACTION):
        yield speedup(work, timings.medians(work), [SPARK], SPARK_TARGET)

    warehouse = link_copy(context.data.upserted(), context.new_warehouse())
    with context.serve(warehouse, *memory.SMALL_CACHE) as server, server.connect() as client:
        _compact(PaimonFlight(client), "lineitem")
        yield memory.peak(COMPACTION, server)


def _one_key(context: Context, quantity: Decimal) -> Iterator[Figure]:
    keys = [has_key(*key) for key in dict.fromkeys(context.data.sample_keys(ONE_KEY_REPEATS))]
    warehouse = link_copy(context.data.upserted(), context.new_warehouse())
    with context.start(OURS, warehouse) as engine:
        update = "UPDATE lineitem SET l_quantity = l_quantity + 1 WHERE"
        seconds = median(engine.query(f"{update} {key}")[0] for key in keys)
        _check_totals(engine, "lineitem", context.data.rows, quantity + len(keys))
        yield under("UPDATE of one key", seconds, ONE_KEY_LIMIT_SECONDS)

        seconds = median(engine.query(f"DELETE FROM lineitem WHERE {key}")[0] for key in keys)
        left = engine.query("SELECT count(*) FROM lineitem")[1]
        check("DELETE", left, [(context.data.rows - len(keys),)])
        yield under("DELETE of one key", seconds, ONE_KEY_LIMIT_SECONDS)


def _bulk(context: Context, timings: Timings, name: str, quantity: Decimal) -> None:
    """The merges come first, and warm up Spark's reader and writer for its one compaction."""
    rows, updates = context.data.rows, context.data.commits[1]
    warehouse = link_copy(context.data.upserted(), context.new_warehouse())
    copies = [f"copy_{n}" for n in range(1 if name == SPARK else 3)]
    for copy in copies:
        link_copy(table_path(warehouse, "lineitem"), table_path(warehouse, copy))
    with context.start(name, warehouse) as engine:
        engine.create("updates", COLUMNS, [], {"bucket": "-1"})
        engine.load("updates", updates)
        engine.query(MERGE_SQL)
        for _ in copies:
            timings.add(MERGE, name, engine.query(MERGE_SQL)[0])
        added = (1 + len(copies)) * pq.read_metadata(updates).num_rows
        _check_totals(engine, "lineitem", rows, quantity + added)

        for copy in copies:
            timings.add(COMPACTION, name, _compact(engine, copy))
            stored = engine.query(f"SELECT sum(record_count) FROM `{copy}$files`")[1]
            check(f"rows stored after compaction by {name}", stored, [(rows,)])
            _check_totals(engine, copy, rows, quantity)


def _compact(engine: Engine, table: str) -> float:
    return engine.query(f"CALL sys.compact(table => 'default.{table}')")[0]


def _check_totals(engine: Engine, table: str, rows: int, quantity: Decimal) -> None:
    sql = f"SELECT count(*), sum(l_quantity) FROM {table}"
    check(sql, engine.query(sql)[1], [(rows, quantity)])
