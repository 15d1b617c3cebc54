"""Primary-key tables of many blocks and overlapping runs, against DuckDB on the merged rows."""

import random
import re

import duckdb
import pyarrow as pa
import pytest

from harness import refused

KEYS = 60_000

QUERIES = [
    # Cold, these merge only the keys that they need.
    "SELECT * FROM t WHERE k = 30001",
    "SELECT * FROM t WHERE k IN (0, 8191, 8192, 20000, 59999, 70000) ORDER BY k",
    "SELECT * FROM t WHERE k > 16380 AND k <= 16400 AND v > 100 ORDER BY k",
    "SELECT count(*) FROM (SELECT * FROM t LIMIT 1500) AS few",
    "SELECT count(*), sum(v) FROM t WHERE k >= 5",
    "SELECT count(*) FROM t",
    "SELECT count(*), count(s), min(v), max(v) FROM t WHERE v BETWEEN 10 AND 500",
    "SELECT k FROM t WHERE s LIKE 'run 2 1234%' OR v IS NULL AND k < 300 ORDER BY k",
    # These tighten a filter on the scan while they run.
    "SELECT k, v, s FROM t ORDER BY v DESC NULLS LAST, k LIMIT 7",
    "SELECT k, v FROM t ORDER BY v NULLS FIRST, k DESC LIMIT 7",
    "SELECT min(v), max(v) FROM t",
    "SELECT a.k, b.s FROM t a JOIN t b ON a.v = b.k WHERE a.k % 9000 = 1 ORDER BY a.k",
]


def make_run(generator, number, keys):
    values = [None if generator.random() < 0.02 else generator.randrange(KEYS) for _ in keys]
    texts = [f"run {number} {key}" for key in keys]
    return pa.table(
        {"k": pa.array(keys, pa.int64()), "v": pa.array(values, pa.int64()), "s": texts}
    )


@pytest.mark.parametrize(
    ("file_format", "cache"), [("parquet", "1gb"), ("parquet", "1kb"), ("orc", "1gb")]
)
def test_queries_see_the_latest_version_of_each_key(start_server, file_format, cache):
    generator, merged = random.Random(7), duckdb.connect()
    merged.execute("CREATE TABLE t (k BIGINT PRIMARY KEY, v BIGINT, s TEXT)")
    with start_server("--cache-size", cache).connect() as db:
        db.run(
            "CREATE TABLE t (k BIGINT, v BIGINT, s STRING) TBLPROPERTIES ('primary-key' = 'k',"
            f" 'bucket' = '1', 'write-only' = 'true', 'file.format' = '{file_format}')"
        )
        for number, size in enumerate([KEYS, 9_000, 9_000, 40, 1]):
            run = make_run(generator, number, generator.sample(range(KEYS), size))
            db.ingest("t", run)
            merged.from_arrow(run).query("run", "INSERT OR REPLACE INTO t FROM run")
            # The bitmaps are built after the third run, and brought up to date after the others.
            for sql in QUERIES if number >= 2 else []:
                assert db.rows(sql) == merged.execute(sql).fetchall(), (number, sql)


def test_a_filter_never_fails_on_a_superseded_row(db):
    db.run(
        "CREATE TABLE t (k INT, v INT) TBLPROPERTIES ('primary-key' = 'k')",
        "INSERT INTO t VALUES (1, 0), (2, 5), (3, 50)",
        "INSERT INTO t VALUES (1, 2)",
    )
    assert db.rows("SELECT k FROM t WHERE 10 / v > 1 ORDER BY k") == [(1,), (2,)]
    db.run("INSERT INTO t VALUES (3, 0)")
    with refused("zero", code="INVALID_ARGUMENT"):
        db.rows("SELECT k FROM t WHERE 10 / v > 1")


def test_explain_analyze_shows_the_rows_that_statistics_skipped(db):
    db.ingest("t", pa.table({"n": range(200_000)}), "create")
    db.run("INSERT INTO t VALUES (-1)")
    plan = db.value("EXPLAIN ANALYZE SELECT n FROM t WHERE n = 100000")
    assert "files=1, files_pruned=1, rows=200000, rows_pruned=1" in plan
    thousands = float(re.search(r"rows_skipped=([\d.]+) K", plan)[1])
    assert 160 < thousands < 200


def test_a_default_value_replaces_null_before_filters(db):
    db.run(
        "CREATE TABLE t (k INT, v INT) TBLPROPERTIES ('primary-key' = 'k', 'fields.v.default-value' = '7')",
        "INSERT INTO t VALUES (1, NULL), (2, 1)",
    )
    assert db.rows("SELECT * FROM t WHERE v = 7") == [(1, 7)]
    assert db.rows("SELECT * FROM t WHERE v IS NULL") == []


def test_filters_that_tighten_while_running_change_no_answer(db):
    db.run(
        "CREATE TABLE w AS SELECT id a, if(id = 70000, 7, NULL) c, id % 1000 x FROM range(100000)"
    )
    assert db.rows("SELECT min(a), max(a + a) FROM w") == [(0, 199998)]
    assert db.rows("SELECT min(a), max(c) FROM w") == [(0, 7)]
    assert db.rows("SELECT min(a) FILTER (WHERE a > 90000), min(x) FROM w") == [(90001, 0)]
    guarded = "SELECT x FROM w WHERE x > (SELECT min(x) FROM w) ORDER BY 10 / x LIMIT 1"
    assert db.value(guarded) == 999
