"""Views that a catalog stores."""

import uuid

import pyarrow as pa
import pytest

from harness import refused
from harness.rest import Call
from harness.server import catalog_flags


@pytest.fixture(params=["rest", "hive"])
def server(request, start_server):
    return start_server(*catalog_flags("c", request.getfixturevalue(f"{request.param}_catalog")))


@pytest.fixture
def home(db):
    """A new database, which is the current one, with a table `t`."""
    name = f"d{uuid.uuid4().hex[:10]}"
    db.run(f"CREATE DATABASE c.{name}", f"USE c.{name}", "CREATE TABLE t (id INT, v STRING)")
    db.run("INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    return name


def test_a_view_is_created_read_replaced_and_dropped(db, server, home):
    db.run(
        "CREATE VIEW big AS SELECT * FROM t WHERE id > 1 -- so far", "INSERT INTO t VALUES (3, 'c')"
    )
    with server.connect() as other:
        other.run("CREATE TABLE t AS SELECT 9 AS id, 'z' AS v")
        assert other.rows(f"SELECT BIG.id FROM c.{home}.Big ORDER BY id") == [(2,), (3,)]
    with refused("already exists", code="ALREADY_EXISTS"):
        db.run("CREATE VIEW BIG AS SELECT 1 AS n")
    db.run("CREATE VIEW IF NOT EXISTS big AS SELECT 1 AS n")
    assert db.value("SELECT count(*) FROM big") == 2
    db.run(
        "CREATE OR REPLACE VIEW big (n, s) AS SELECT max(id), named_struct('a', array(1)) FROM t"
    )
    assert db.rows("SELECT n, s FROM big") == [(3, {"a": [1]})]
    assert db.rows("SHOW VIEWS") == db.rows("SHOW VIEWS LIKE 'b*'") == [(home, "big", False)]
    assert db.rows("SHOW TABLES") == [(home, "t", False)]
    db.run("DROP VIEW Big", "DROP VIEW IF EXISTS big")
    for statement in ["SELECT * FROM big", "DROP VIEW big"]:
        with refused("does not exist", code="NOT_FOUND"):
            db.run(statement)


def test_a_view_keeps_the_meaning_that_it_was_created_with(db, server, home):
    db.run("USE paimon", "CREATE TABLE t AS SELECT 7 AS id")
    db.run("SET spark.sql.parser.escapedStringLiterals = true")
    db.run(rf"CREATE VIEW c.{home}.across AS SELECT id, 'a\n' AS s FROM t")
    with server.connect() as other:
        other.run(f"USE c.{home}", "CREATE TEMPORARY VIEW t AS SELECT 0 AS id")
        assert other.rows("SELECT * FROM across") == [(7, r"a\n")]
        with refused("temporary view `t`"):
            other.run("CREATE VIEW w AS SELECT * FROM t")


def test_a_view_keeps_its_columns_when_the_table_changes(db, home):
    db.run("CREATE VIEW w AS SELECT * FROM t", "ALTER TABLE t ADD COLUMN first INT FIRST")
    assert sorted(db.rows("SELECT * FROM w")) == [(1, "a"), (2, "b")]
    db.run("CREATE OR REPLACE TABLE t AS SELECT 'c' AS v, 3S AS id")
    assert db.query("SELECT * FROM w").schema.types[0] == pa.int32()
    db.run("ALTER TABLE t ALTER COLUMN id TYPE BIGINT")
    with refused("`id` was int, and is now bigint"):
        db.run("SELECT * FROM w")
    db.run("DROP TABLE t")
    with refused(f"c.{home}.w", "does not exist", code="NOT_FOUND"):
        db.run("SELECT * FROM w")


def test_a_view_is_described_and_listed(db, home):
    db.run(
        "CREATE VIEW w (n COMMENT 'it''s', s) COMMENT 'about' TBLPROPERTIES ('k' = 'v') "
        "AS SELECT id, v FROM t"
    )
    assert db.rows("DESCRIBE w") == [("n", "int", "it's"), ("s", "string", None)]
    details = {row[0]: row[1] for row in db.rows("DESCRIBE EXTENDED w")}
    assert (details["View Text"], details["Comment"]) == ("SELECT id, v FROM t", "about")
    assert db.rows("SHOW TBLPROPERTIES w") == [("k", "v")]
    statement = db.value("SHOW CREATE TABLE w")
    db.run("DROP VIEW w", statement)
    assert db.value("SHOW CREATE TABLE w") == statement and "'k' = 'v'" in statement

    def listed(**filters):
        objects = db.connection.adbc_get_objects(
            catalog_filter="c", db_schema_filter=home, **filters
        )
        [[schema]] = [c["catalog_db_schemas"] for c in objects.read_all().to_pylist()]
        return [
            (t["table_name"], t["table_type"], [c["column_name"] for c in t["table_columns"]])
            for t in schema["db_schema_tables"]
        ]

    assert listed() == [("t", "TABLE", ["id", "v"]), ("w", "VIEW", ["n", "s"])]
    assert listed(table_types_filter=["VIEW"]) == listed()[1:]
    where = f"WHERE table_schema = '{home}' AND table_name = 'w'"
    assert db.value(f"SELECT table_type FROM information_schema.tables {where}") == "VIEW"
    assert db.value(f"SELECT view_definition FROM information_schema.views {where}").endswith("t")


def test_views_and_tables_do_not_stand_in_for_each_other(db, home):
    db.run("CREATE VIEW w AS SELECT * FROM t")
    for statement, cause in [
        ("INSERT INTO w VALUES (3, 'c')", "is a view"),
        ("DELETE FROM w", "is a view"),
        ("DROP TABLE IF EXISTS w", "is a view"),
        ("ALTER TABLE w ADD COLUMN x INT", "is a view"),
        ("SELECT * FROM w VERSION AS OF 1", "is a view"),
        ("DROP VIEW IF EXISTS t", "is a table"),
        ("CREATE OR REPLACE TABLE w (n INT)", "already exists"),
        ("CREATE OR REPLACE VIEW t AS SELECT 1 AS n", "already exists"),
        ("CREATE OR REPLACE VIEW w AS SELECT nope FROM t", "nope"),
        ("CREATE VIEW paimon.default.w AS SELECT 1 AS n", "Hive or REST"),
    ]:
        with refused(cause):
            db.run(statement)
    assert db.value("SELECT count(*) FROM w") == 2
    db.run("DROP TABLE t")
    with refused("CASCADE"):
        db.run(f"DROP DATABASE {home}")
    db.run(f"DROP DATABASE {home} CASCADE", f"CREATE DATABASE {home}")
    assert db.rows("SHOW VIEWS") == []


@pytest.mark.parametrize("server", ["rest"], indirect=True)
def test_views_of_other_engines_are_read_and_bounded(db, rest, home):
    path = f"/v1/paimon/databases/{home}/views"

    def store(name, query, **dialects):
        fields = [{"id": 0, "name": "n", "type": "BIGINT"}]
        schema = {"fields": fields, "query": query, "dialects": dialects, "options": {}}
        request = {"identifier": {"database": home, "object": name}, "schema": schema}
        assert rest.send(Call("POST", path, request))[0] == 200

    store("v0", "not Spark's SQL", spark="SELECT max(id) FROM t")
    assert db.query("SELECT * FROM v0") == pa.table({"n": [2]})
    db.run("CREATE VIEW ours AS SELECT n FROM v0")
    assert rest.send(Call("GET", f"{path}/ours"))[1]["schema"]["dialects"] == {
        "spark": "SELECT n FROM v0"
    }
    with refused("refers to itself"):
        db.run("CREATE OR REPLACE VIEW V0 AS SELECT * FROM ours")
    store("ping", "SELECT * FROM pong")
    store("pong", "SELECT * FROM PING")
    store("sly", "DROP TABLE t")
    for level in range(1, 34):
        store(f"v{level}", f"SELECT n FROM v{level - 1}")
    for level in range(1, 30):
        below = f"wide{level - 1}" if level > 1 else "v0"
        store(f"wide{level}", f"SELECT n FROM {below} UNION ALL SELECT n FROM {below}")
    assert db.value("SELECT * FROM v31") == 2
    for view, cause in [
        ("ping", "itself"),
        ("sly", "must be a query"),
        ("v33", "deep"),
        ("wide29", "more than"),
    ]:
        with refused(cause, code="INVALID_ARGUMENT"):
            db.run(f"SELECT * FROM {view}")
