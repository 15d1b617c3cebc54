"""INSERT, OVERWRITE, TRUNCATE and CREATE TABLE AS."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pyarrow as pa
import pytest

from harness import Client, refused


def test_values_find_their_columns(db):
    db.run(
        "CREATE TABLE t (id INT, label STRING DEFAULT 'none', price DECIMAL(5,2))",
        "INSERT INTO t VALUES (1.9, 5, 1.005), (2, DEFAULT, '2')",
        "INSERT INTO t (PRICE, id) VALUES (3, 3)",
        "INSERT INTO t BY NAME SELECT 'd' AS label, 4 AS ID",
        "WITH c AS (SELECT 5 AS price) INSERT INTO t (SELECT price, 'e', NULL FROM c)",
    )
    assert db.rows("SELECT * FROM t ORDER BY id") == [
        (1, "5", Decimal("1.01")),
        (2, "none", Decimal("2.00")),
        (3, "none", Decimal("3.00")),
        (4, "d", None),
        (5, "e", None),
    ]


def test_a_bad_value_fails_the_statement_and_names_its_column(db, warehouse):
    db.run("CREATE TABLE t (id INT NOT NULL, qty SMALLINT, code VARCHAR(2))")
    files = set(warehouse.rglob("*.*"))
    for statement, cause in [
        ("VALUES (1, 1, 'a'), (NULL, 1, 'a')", "id"),
        ("(qty) VALUES (1)", "id"),
        ("VALUES (1, 40000, 'a')", "qty"),
        ("VALUES (1, 'many', 'a')", "qty"),
        ("VALUES (1, true, 'a')", "qty"),
        ("VALUES (1, 1, 'abc')", "code"),
        ("SELECT id, id, 'a' FROM range(40000)", "qty"),
        ("VALUES (1, 1)", "3 values"),
        ("(id, ID) VALUES (1, 1)", "twice"),
        ("BY NAME SELECT 1 AS id, 1 AS qyt", "`qty`"),
    ]:
        with refused(cause, code="INVALID_ARGUMENT"):
            db.run(f"INSERT INTO t {statement}")
    assert set(warehouse.rglob("*.*")) == files


@pytest.mark.parametrize(
    ("mode", "statement", "left"),
    [
        ("static", "INSERT OVERWRITE t VALUES (9, 'a', 1)", [9]),
        ("static", "INSERT OVERWRITE t PARTITION (d = 'a', h) VALUES (9, 1)", [3, 9]),
        ("static", "INSERT OVERWRITE t PARTITION (h = '01', d = 'a') SELECT 9 WHERE false", [2, 3]),
        ("dynamic", "INSERT OVERWRITE t VALUES (9, 'a', 1)", [2, 3, 9]),
        ("dynamic", "INSERT OVERWRITE t PARTITION (d = 'a', h) VALUES (9, 1)", [2, 3, 9]),
        ("dynamic", "INSERT OVERWRITE t SELECT * FROM t WHERE false", [1, 2, 3]),
        ("dynamic", "INSERT OVERWRITE t PARTITION (d = 'a', h = 1) SELECT 9 WHERE false", [2, 3]),
        ("static", "TRUNCATE TABLE t PARTITION (d = 'a')", [3]),
        ("static", "TRUNCATE TABLE t", []),
    ],
)
def test_what_an_overwrite_replaces(db, mode, statement, left):
    db.run(
        "CREATE TABLE t (id INT, d STRING, h INT) PARTITIONED BY (d, h)",
        "INSERT INTO t VALUES (1, 'a', 1), (2, 'a', 2), (3, 'b', 1)",
        f"SET spark.sql.sources.partitionOverwriteMode = {mode}",
        statement,
    )
    assert db.query("SELECT id FROM t ORDER BY id")["id"].to_pylist() == left


def test_concurrent_statements_that_read_their_target_lose_no_update(db, server):
    db.run("CREATE TABLE t AS SELECT 0 AS n")

    def increment(_):
        with Client(server.uri) as client:
            client.run(*["INSERT OVERWRITE t SELECT n + 1 FROM t"] * 5)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment, range(4)))
    assert db.value("SELECT n FROM t") == 20


def test_a_failed_create_as_changes_nothing(db):
    failing = "AS SELECT 1 DIV (20000 - id) AS n FROM range(30000)"
    db.run("CREATE TABLE kept AS SELECT 7 AS n")
    for statement in ["CREATE TABLE new", "CREATE OR REPLACE TABLE kept"]:
        with refused("division by zero"):
            db.run(f"{statement} {failing}")
    assert db.query("SHOW TABLES")["tableName"].to_pylist() == ["kept"]
    assert db.value("SELECT n FROM kept") == 7


def test_bound_rows_are_one_commit_in_their_order(db):
    db.run("CREATE TABLE t (id INT, v STRING) TBLPROPERTIES ('primary-key' = 'id')")
    with db.connection.cursor() as cursor:
        cursor.executemany(
            "INSERT INTO t VALUES ($1, $2), ($1 + 1, upper($2))", [(1, "a"), (2, "b")]
        )
        cursor.executemany("INSERT INTO t SELECT :id, v FROM t WHERE id = :id - 10", [(11,), (12,)])
    assert db.rows("SELECT * FROM t ORDER BY id") == [
        (1, "a"),
        (2, "b"),
        (3, "B"),
        (11, "a"),
        (12, "b"),
    ]
    assert db.value("SELECT count(*) FROM t$snapshots") == 2
    assert db.rows("SELECT id FROM t WHERE id = ?", [1.5]) == []


def test_by_name_reaches_into_structs(db):
    db.run("CREATE TABLE t (s STRUCT<a: INT, b: STRING>, l ARRAY<STRUCT<a: INT, b: INT>>)")
    db.run(
        "INSERT INTO t BY NAME SELECT array(named_struct('B', 4, 'a', 3)) l, named_struct('b', 'x', 'a', 1) s"
    )
    db.ingest("t", pa.table({"s": [{"b": "x", "a": 1}], "l": [[{"b": 4, "a": 3}]]}))
    assert db.rows("SELECT * FROM t") == [({"a": 1, "b": "x"}, [{"a": 3, "b": 4}])] * 2
    with refused("`s`", "a, c"):
        db.run("INSERT INTO t BY NAME SELECT named_struct('a', 1, 'c', 'x') s")


def test_short_forms_of_queries(db):
    db.run(
        "CREATE TABLE s (n INT)", "INSERT INTO s VALUES 1", "INSERT INTO s VALUES -2, 1 + 2, NULL"
    )
    db.run("CREATE TABLE t AS TABLE s", "INSERT INTO TABLE t TABLE s")
    assert db.rows("SELECT count(*), sum(n) FROM t") == [(8, 4)]
    assert db.rows("TABLE s ORDER BY n DESC LIMIT 1") == [(3,)]
    assert db.rows("SELECT n FROM VALUES 'a', 'b' v(n) ORDER BY n") == [("a",), ("b",)]


def test_partition_clauses_ignore_the_padding_of_char(db):
    db.run(
        "CREATE TABLE t (n INT, p CHAR(3)) PARTITIONED BY (p)",
        "INSERT INTO t VALUES (1, 'x'), (2, 'y')",
    )
    assert len(db.rows("SHOW PARTITIONS t PARTITION (p = 'x')")) == 1
    db.run("ALTER TABLE t DROP IF EXISTS PARTITION (p = 'x')")
    assert db.rows("SELECT n FROM t") == [(2,)]
