"""Clauses of SELECT, and the places where DataFusion alone would answer otherwise than Spark."""

import math
import random
import sqlite3

import pyarrow as pa
import pytest

from harness import Client, refused

# SQLite reads these as Spark does.
PORTABLE = [
    "SELECT g, count(*), count(n), sum(n), min(n), count(DISTINCT n) FROM a GROUP BY g",
    "SELECT n % 2 AS odd, count(*) AS c FROM a GROUP BY odd HAVING c > 1",
    "SELECT DISTINCT g, n FROM a WHERE n BETWEEN 1 AND 3 OR g IS NULL",
    "SELECT id FROM a ORDER BY n, g DESC, id LIMIT 7 OFFSET 2",
    "SELECT * FROM a LEFT JOIN (SELECT n, id AS other FROM b) USING (n) WHERE false",
    "SELECT a.id, b.id FROM a FULL JOIN b ON a.n = b.n AND a.g <> b.g",
    "SELECT a.id, b.id FROM a, b WHERE a.n = b.id AND b.g = 'x'",
    "SELECT n FROM a UNION SELECT n + 2 FROM b",
    "SELECT g, n FROM a EXCEPT SELECT g, n FROM b",
    "SELECT g, n FROM a INTERSECT SELECT g, n FROM b",
    "SELECT id FROM a WHERE n IN (SELECT n FROM b)",
    "SELECT id FROM a WHERE n NOT IN (SELECT n FROM b)",
    "SELECT id FROM a WHERE n NOT IN (SELECT n FROM b WHERE n > 2)",
    "SELECT id FROM a WHERE n + 1 NOT IN (SELECT n FROM b WHERE n > 2)",
    "SELECT id FROM a WHERE 9 NOT IN (SELECT n FROM b)",
    "SELECT id FROM a WHERE id = 1 OR n NOT IN (SELECT n FROM b WHERE n > 2 OR n IS NULL)",
    "SELECT id FROM a WHERE NOT (id = 1 OR n IN (SELECT n FROM b WHERE n > 2))",
    "SELECT id FROM a WHERE n NOT IN (SELECT n FROM b WHERE b.g = a.g AND b.id < 4)",
    "SELECT id FROM a WHERE (n IN (SELECT n FROM b WHERE n > 2)) IS NULL",
    "SELECT id FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE b.n = a.n AND b.g = a.g)",
    "SELECT id, (SELECT count(*) FROM b WHERE b.n = a.n) FROM a",
    "SELECT id FROM a WHERE n > (SELECT avg(n) FROM b)",
    "SELECT id, sum(n) OVER (PARTITION BY g ORDER BY n), rank() OVER (ORDER BY n DESC) FROM a",
    "SELECT id, lag(n, 2, -1) OVER w FROM a WINDOW w AS (ORDER BY id)",
    "SELECT id, max(n) OVER (ORDER BY id ROWS 2 PRECEDING) FROM a",
    "WITH c AS (SELECT g, sum(n) AS s FROM a GROUP BY g) SELECT * FROM c x JOIN c y ON x.s < y.s",
]


def test_queries_agree_with_sqlite(db):
    rng, oracle = random.Random(3), sqlite3.connect(":memory:")
    for table, size in [("a", 40), ("b", 12)]:
        rows = [
            (i, rng.choice(["x", "y", "z", None]), rng.choice([0, 1, 2, 3, 4, None]))
            for i in range(size)
        ]
        rows.append((size, "x", None))
        oracle.execute(f"CREATE TABLE {table} (id, g, n)")
        oracle.executemany(f"INSERT INTO {table} VALUES (?, ?, ?)", rows)
        db.ingest(table, pa.table(list(zip(*rows, strict=True)), names=["id", "g", "n"]), "create")
    for query in PORTABLE:
        assert sorted(db.rows(query), key=repr) == sorted(oracle.execute(query), key=repr), query


def test_names_ignore_case_and_keep_their_spelling(db):
    db.run(
        "CREATE TABLE Users (userId INT, `a.b` INT, top INT)", "INSERT INTO USERS VALUES (1, 2, 3)"
    )
    result = db.query("SELECT *, USERID, start.userid, top FROM paimon.DEFAULT.users start")
    assert result.column_names == ["userId", "a.b", "top", "USERID", "userid", "top"]
    with refused("userld", "Did you mean `userId`"):
        db.run("SELECT userld FROM users")
    with refused("ambiguous"):
        db.run("SELECT top FROM users a, users b")
    with refused("top", "GROUP BY"):
        db.run("SELECT top FROM users GROUP BY userId")


def test_an_alias_may_hide_the_column_that_it_aggregates(db):
    source = "FROM VALUES ('a', 1), ('a', 2), ('b', 2), ('c', 9) AS v(g, n)"
    query = (
        f"SELECT g, sum(n) AS n {source} GROUP BY g HAVING n > 2 AND max(n) > 0 ORDER BY -sum(n)"
    )
    assert db.rows(query) == [("c", 9), ("a", 3)]
    assert db.rows(f"SELECT DISTINCT n {source} ORDER BY -n") == [(9,), (2,), (1,)]


@pytest.mark.parametrize(
    "condition",
    [
        "n <> 0 AND 6 / n > 2",
        "NOT (n = 0 OR 6 / n <= 2)",
        "CASE WHEN n = 0 THEN false ELSE 6 / n > 2 END",
    ],
)
def test_a_guard_keeps_a_division_from_failing(db, condition):
    db.run("CREATE TABLE t AS VALUES (0), (1), (2), (3)", "ALTER TABLE t RENAME COLUMN col1 TO n")
    assert db.rows(f"SELECT n FROM t WHERE {condition} ORDER BY n") == [(1,), (2,)]
    assert db.rows(f"SELECT {condition} FROM t ORDER BY n") == [
        (False,),
        (True,),
        (True,),
        (False,),
    ]


@pytest.mark.parametrize("grouping", ["", "GROUP BY g"])
@pytest.mark.parametrize(("kind", "value"), [("BIGINT", 2**62), ("DECIMAL(38,0)", 9 * 10**37)])
def test_a_sum_that_overflows_is_an_error(db, grouping, kind, value):
    db.run(f"CREATE TABLE t AS SELECT 1 AS g, CAST({value} AS {kind}) AS n FROM range(4)")
    with refused("overflow"):
        db.run(f"SELECT sum(n) FROM t {grouping}")


def test_nan_is_largest_and_the_zeros_are_equal(db):
    values = [math.nan, 0.0, -0.0, -math.inf]
    db.ingest("t", pa.table({"id": [1, 2, 3, 4], "g": [1, 1, 1, 2], "x": values}), "create")
    assert db.rows("SELECT id FROM t ORDER BY x, id") == [(4,), (2,), (3,), (1,)]
    assert db.value("SELECT count(DISTINCT x) FROM t") == 3
    assert db.rows("SELECT string(max(x)) FROM t GROUP BY g ORDER BY g") == [
        ("NaN",),
        ("-Infinity",),
    ]
    assert db.value("SELECT count(*) FROM t WHERE x IN (0, 5, 6, 7, 8)") == 2


def test_a_range_frame_over_dates_counts_days(db):
    days = "VALUES (DATE '2024-01-01'), (DATE '2024-01-03'), (DATE '2024-02-01') AS v(d)"
    query = f"SELECT count(*) OVER (ORDER BY d RANGE 2 PRECEDING) FROM {days} ORDER BY d"
    assert db.rows(query) == [(1,), (2,), (1,)]


def test_char_values_that_java_stored_unpadded_read_as_padded(db, java_release):
    java = java_release("1.2.0")
    java.create("t", "id INT, c CHAR(3)")
    java.write("t", [(1, "a"), (2, "ab")])
    db.run("INSERT INTO t VALUES (3, 'a')")
    assert db.rows("SELECT id, c FROM t WHERE c = 'a' ORDER BY id") == [(1, "a  "), (3, "a  ")]
    assert db.rows("SELECT id FROM t WHERE c NOT IN ('a ', 'z')") == [(2,)]
    assert db.value("SELECT count(DISTINCT c) FROM t") == 2


@pytest.mark.parametrize(
    "condition",
    [
        "id = 2",
        "id = '2'",
        "id IN (2L, 7.0)",
        "at >= DATE '2024-01-02'",
        "c = 'b'",
        "CAST(id AS BIGINT) > 1",
        "CAST(at AS DATE) = '2024-01-02'",
        "to_date(at) > date_add('2023-12-31', 1)",
        "at >= TIMESTAMP '2024-01-01' + INTERVAL 1 DAY",
        "id = (1 + 3) / 2",
        "NOT (id < 2)",
    ],
)
def test_a_literal_of_another_type_still_prunes(db, condition):
    db.run(
        "CREATE TABLE t (id INT, at TIMESTAMP_NTZ, c CHAR(4))",
        "INSERT INTO t VALUES (1, '2024-01-01', 'a')",
        "INSERT INTO t VALUES (2, '2024-01-02', 'b')",
    )
    assert db.rows(f"SELECT id FROM t WHERE {condition}") == [(2,)]
    assert "files_pruned=1" in db.value(f"EXPLAIN SELECT id FROM t WHERE {condition}")


def test_sorts_and_groups_larger_than_the_memory_pool_spill(start_server):
    with Client(start_server("--memory-limit", "160MB").uri) as db:
        query = (
            "SELECT id, repeat('x', 200) || id AS wide FROM range(600000) ORDER BY id % 1000, wide"
        )
        assert db.query(query).num_rows == 600_000
        groups = "SELECT DISTINCT repeat('x', 200) || id FROM range(600000)"
        assert db.value(f"SELECT count(*) FROM ({groups})") == 600_000


def test_filters_reach_the_scan_through_views_and_subqueries(db):
    db.run(
        "CREATE TABLE t (id INT, day DATE, s STRING)",
        "INSERT INTO t VALUES (1, '2023-06-01', 'a')",
        "INSERT INTO t VALUES (2, '2024-06-01', 'b')",
        "CREATE TEMP VIEW v AS SELECT id, year(day) AS y, upper(s) AS s FROM t",
    )
    query = "SELECT id FROM v WHERE y = 2024 AND s = 'B' AND id IN (SELECT id FROM range(5))"
    assert db.rows(query) == [(2,)]
    plan = db.value(f"EXPLAIN {query}")
    assert "files_pruned=1" in plan and "HashJoin" in plan and "FilterExec" not in plan, plan
