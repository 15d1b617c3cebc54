"""Temporary views, and the statements that describe queries and tables."""

from harness import refused


def test_a_view_follows_the_data_and_keeps_its_meaning(db, server):
    db.run(
        "CREATE TABLE t (id INT, v STRING)",
        "CREATE DATABASE other",
        "CREATE TABLE other.t (id INT, v STRING)",
        "CREATE TEMP VIEW Big (n COMMENT 'the id', label) AS\r\n SELECT * FROM t WHERE id > 1 -- é\n;",
        "INSERT INTO t VALUES (1, 'a'), (2, 'b')",
        "ALTER TABLE t ADD COLUMN extra INT FIRST",
        "CREATE TEMP VIEW t AS SELECT id + 10 AS id FROM t",
        "USE other",
    )
    assert db.rows("WITH t AS (SELECT 0) SELECT big.* FROM big") == [(2, "b")]
    assert db.rows("SELECT * FROM t ORDER BY id") == [(11,), (12,)]
    assert db.rows("DESCRIBE big") == [("n", "int", "the id"), ("label", "string", None)]
    assert db.rows("SHOW VIEWS LIKE 'b*'") == [("", "Big", True)]
    assert db.rows("SHOW TABLES LIKE 't'") == [("other", "t", False), ("", "t", True)]
    with server.connect() as stranger, refused("big", code="NOT_FOUND"):
        stranger.run("SELECT * FROM big")
    db.run("DROP VIEW t", "DROP VIEW IF EXISTS absent")
    assert db.rows("SELECT * FROM t") == []


def test_views_build_on_views_and_not_on_themselves(db):
    db.run("CREATE TEMP VIEW a AS VALUES 1", "CREATE TEMP VIEW b AS SELECT col1 + 1 AS n FROM a")
    db.run("CREATE OR REPLACE TEMPORARY VIEW a AS VALUES 5")
    assert db.value("SELECT n FROM b") == 6
    with refused("refers to itself"):
        db.run("CREATE OR REPLACE TEMP VIEW a AS SELECT n AS col1 FROM b")
    assert db.value("SELECT n FROM b") == 6
    db.run("DROP VIEW a")
    with refused("`b`", code="NOT_FOUND"):
        db.run("SELECT * FROM b")


def test_a_hidden_table_is_never_written(db):
    db.run("CREATE TABLE t AS SELECT 1 AS id", "CREATE TEMP VIEW t AS SELECT 2 AS id")
    for statement in ["INSERT INTO t VALUES (3)", "DELETE FROM t", "TRUNCATE TABLE t"]:
        with refused("temporary view"):
            db.run(statement)
    db.run("DROP TABLE t")
    assert db.rows("SELECT * FROM t") == [(1,)]


def test_bad_views_are_refused(db):
    db.run("CREATE TABLE t (id INT)", "CREATE TEMP VIEW v AS SELECT 1")
    for statement, word in [
        ("CREATE TEMP VIEW v AS SELECT 2", "already exists"),
        ("CREATE TEMP VIEW w (a, b) AS SELECT 1", "2 columns"),
        ("CREATE TEMP VIEW w AS SELECT 1 a, 2 A", "two columns"),
        ("CREATE TEMP VIEW w AS SELECT nope FROM t", "nope"),
        ("CREATE TEMP VIEW default.w AS SELECT 1", "one part"),
        ("CREATE GLOBAL TEMP VIEW w AS SELECT 1", "GLOBAL"),
        ("SELECT * FROM v VERSION AS OF 1", "view"),
        ("DROP VIEW t", "DROP TABLE"),
        ("DROP VIEW w", "does not exist"),
    ]:
        with refused(word):
            db.run(statement)


def test_queries_and_tables_are_described(db):
    db.run("CREATE TABLE t (id INT NOT NULL, day DATE) PARTITIONED BY (day)")
    expected = [("id", "int", None), ("half", "double", None)]
    assert db.rows("DESCRIBE QUERY SELECT id, id / 2 half FROM t") == expected
    assert db.rows("DESC SELECT id, id / 2 half FROM t") == expected
    [(database, name, temporary, text)] = db.rows("SHOW TABLE EXTENDED IN default LIKE '*'")
    assert (database, name, temporary) == ("default", "t", False)
    assert "Partition Columns: [`day`]\nSchema: root\n |-- id: int (nullable = false)\n" in text
