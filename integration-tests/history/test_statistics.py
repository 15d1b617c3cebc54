"""ANALYZE TABLE: Java reads what it finds, and the planner uses it."""

import json
import re

from harness import refused

ANALYZE = "ANALYZE TABLE t COMPUTE STATISTICS"


def test_java_reads_the_statistics_and_keeps_them(db, java):
    db.run(
        "CREATE TABLE t (id INT, s STRING, b BINARY, f FLOAT, d DECIMAL(20, 2), day DATE,"
        " at TIMESTAMP, ok BOOLEAN, none STRING) TBLPROPERTIES ('primary-key' = 'id')",
        f"{ANALYZE} FOR ALL COLUMNS",
        "INSERT INTO t (id) VALUES (1), (2), (3)",
        "INSERT INTO t VALUES (1, 'é', X'0001', -1.5, 2.5, DATE '1970-01-03',"
        " TIMESTAMP '2024-01-01 10:00:00.5', true, NULL),"
        " (2, 'four', X'00', 1e10, 3, NULL, NULL, false, NULL)",
        f"{ANALYZE} FOR ALL COLUMNS",
    )
    assert db.value("SELECT commit_kind FROM `t$snapshots` WHERE snapshot_id = 3") == "ANALYZE"
    java.write("t", [(4, *[None] * 8)])
    [theirs] = java.records("t$statistics")
    [ours] = db.query("SELECT * FROM `t$statistics`").to_pylist()
    columns = json.loads(ours.pop("colstat"))
    assert (columns, ours) == (json.loads(theirs.pop("colstat")), theirs)
    assert (ours["snapshot_id"], ours["mergedRecordCount"]) == (2, 3)
    assert {name: list(column.values())[1:] for name, column in columns.items()} == {
        "id": [3, "1", "3", 0, 4, 4],
        "s": [2, 1, 3, 4],
        "b": [2, 1, 2, 2],
        "f": [2, "-1.5", "1.0E10", 1, 4, 4],
        "d": [2, "2.50", "3.00", 1, 16, 16],
        "day": [1, "2", "2", 2, 4, 4],
        "at": [1, *["2024-01-01 10:00:00.500000"] * 2, 2, 8, 8],
        "ok": [2, "false", "true", 1, 1, 1],
        "none": [0, 3, 20, 20],
    }


def test_the_planner_expects_what_was_found(db, warehouse):
    def expected(condition):
        plan = db.value(f"EXPLAIN SELECT * FROM t WHERE {condition}")
        return int(re.search(r"rows_expected=(\d+)", plan)[1])

    db.run(
        "CREATE TABLE t AS SELECT id, id % 2 AS flag, nullif(id % 10, 0) AS n FROM range(1000)",
        f"{ANALYZE} FOR COLUMNS id",
        f"{ANALYZE} FOR COLUMNS ID, flag, n",
    )
    assert [expected(c) for c in ("flag = 1", "n IS NULL", "id < 100")] == [500, 100, 101]
    # The smaller side of a join is the one that is hashed, and so is listed first.
    for flagged, rare in [("a", "b"), ("b", "a")]:
        filters = f"{flagged}.flag = 1 AND {rare}.id < 9"
        plan = db.value(f"EXPLAIN SELECT * FROM t a JOIN t b USING (n) WHERE {filters}")
        assert plan.index("< 9") < plan.index("= 1")
    db.run("CALL sys.expire_snapshots('t', 1, 1)")
    assert len(list(warehouse.glob("default.db/t/statistics/*"))) == 1


def test_what_cannot_be_analyzed_is_refused(db):
    db.run("CREATE TABLE t (id INT, a ARRAY<INT>)", "INSERT INTO t VALUES (1, NULL)")
    for sql, cause in [
        (f"{ANALYZE} FOR COLUMNS nope", "nope"),
        (f"{ANALYZE} FOR ALL COLUMNS", "`a`"),
        (f"{ANALYZE} NOSCAN", "NOSCAN"),
        ("ANALYZE TABLE t PARTITION (id = 1) COMPUTE STATISTICS", "PARTITION"),
        ("ANALYZE TABLE `t$files` COMPUTE STATISTICS", "only be read"),
        ("ANALYZE TABLES COMPUTE STATISTICS", "ANALYZE TABLES"),
    ]:
        with refused(cause):
            db.run(sql)
    assert db.rows("SELECT * FROM `t$statistics`") == []
    db.run(ANALYZE)
    assert db.rows("SELECT mergedRecordCount, colstat FROM `t$statistics`") == [(1, "{ }")]
