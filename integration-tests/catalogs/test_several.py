"""Several catalogs in one server: their settings, their secrets, and those that are down."""

import socket
import subprocess

import pytest

from harness import refused
from harness.ports import free_port
from harness.rest import catalog_options
from harness.server import catalog_flags

SECRET = "hunter2"


@pytest.fixture
def two(tmp_path):
    return [
        *catalog_flags("a", {"warehouse": tmp_path / "a", "table-default.bucket": 3}),
        *catalog_flags("B", {"warehouse": tmp_path / "b", "defaultDatabase": "sales"}),
    ]


def listed(db, **filters):
    objects = db.connection.adbc_get_objects(depth="tables", **filters).read_all().to_pylist()
    return {
        (catalog["catalog_name"], schema["db_schema_name"], table["table_name"])
        for catalog in objects
        for schema in catalog["catalog_db_schemas"] or []
        for table in schema["db_schema_tables"] or []
    }


def test_names_and_statements_reach_across_catalogs(start_server, two):
    with start_server(*two, "--conf", "spark.sql.defaultCatalog=A").connect() as db:
        assert db.rows("SHOW CATALOGS") == [("B",), ("a",), ("paimon",)]
        assert db.rows("SHOW CURRENT DATABASE") == [("a", "default")]
        db.run(
            "CREATE TABLE t (id INT, v STRING) TBLPROPERTIES ('primary-key' = 'id')",
            "INSERT INTO t VALUES (1, 'x'), (2, 'y')",
            "CREATE DATABASE b.sales",
            "CREATE TABLE b.sales.t AS SELECT id * 2 AS id FROM t",
            "USE b",
            "INSERT INTO t SELECT id + 10 FROM a.default.t",
        )
        assert db.rows("SHOW CURRENT DATABASE") == [("B", "sales")]
        assert db.rows("SELECT t.id, v FROM t JOIN a.default.t o ON o.id = t.id") == [(2, "y")]
        db.run(
            "MERGE INTO a.default.t o USING t ON o.id = t.id "
            "WHEN NOT MATCHED THEN INSERT (id, v) VALUES (t.id, 'new')",
            "USE a.default",
        )
        assert db.rows("SELECT id FROM t ORDER BY id") == [(1,), (2,), (4,), (11,), (12,)]
        with refused("another catalog"):
            db.run("ALTER TABLE t RENAME TO b.sales.u")
        with refused("`paimom`", "Did you mean `paimon`", code="NOT_FOUND"):
            db.run("USE paimom.default")


def test_table_defaults_yield_to_the_statement(start_server, two):
    with start_server(*two).connect() as db:
        key = "'primary-key' = 'id'"
        db.run(
            f"CREATE TABLE a.default.plain (id INT) TBLPROPERTIES ({key})",
            f"CREATE TABLE a.default.copy TBLPROPERTIES ({key}) AS SELECT 1 AS id",
            f"CREATE TABLE a.default.own (id INT) TBLPROPERTIES ({key}, 'bucket' = '1')",
            f"CREATE TABLE elsewhere (id INT) TBLPROPERTIES ({key})",
        )
        tables = ["a.default.plain", "a.default.copy", "a.default.own", "elsewhere"]
        buckets = [dict(db.rows(f"SHOW TBLPROPERTIES {t}")).get("bucket") for t in tables]
        assert buckets == ["3", "3", "1", None]


def test_other_spark_keys_are_skipped_and_no_secret_shows(start_server, tmp_path):
    skipped = {
        "spark.master": "yarn",
        "spark.ssl.keyPassword": SECRET,
        "spark.sql.shuffle.partitions": "8",
        "spark.sql.legacy.timeParserPolicy": "LEGACY",
        "spark.sql.catalog.ice": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.ice.credential": SECRET,
    }
    used = {
        "spark.hadoop.fs.s3a.secret.key": SECRET,
        "spark.sql.catalog.lake.warehouse": tmp_path / "lake",
        "spark.sql.catalog.lake.fs.azure.account.key.x": SECRET,
    }
    file = tmp_path / "spark-defaults.conf"
    file.write_text("".join(f"{key} {value}\n" for key, value in (skipped | used).items()))
    down = catalog_options(free_port()) | {"token": SECRET, "header.X-Key": SECRET}
    server = start_server("--properties-file", str(file), *catalog_flags("down", down))
    with server.connect() as db:
        assert db.rows("SHOW CATALOGS") == [("down",), ("lake",), ("paimon",)]
        statements = [
            "SET",
            *(f"SET {key}" for key in skipped | used),
            "SET spark.sql.catalog.down.token",
            "SELECT * FROM lake.sys.catalog_options",
            "DESCRIBE DATABASE EXTENDED lake.default",
        ]
        assert SECRET not in str([db.rows(statement) for statement in statements])
        options = dict(db.rows("SELECT * FROM down.sys.catalog_options"))
        assert options == down | {"token": "******", "header.X-Key": "******"}
        for key in [*used, "SPARK.SQL.CATALOG.new", "spark.sql.defaultCatalog"]:
            with refused("when the server starts", code="INVALID_ARGUMENT"):
                db.run(f"SET {key} = x")
        with refused("`down`", code="IO"):
            db.run("SHOW TABLES IN down.default")
    [line] = [line for line in server.log().splitlines() if "Skipped" in line]
    assert all(key in line for key in skipped) and not any(key in line for key in used)
    assert SECRET not in server.log()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "'warehouse' is not set"),
        ({"warehous": "w"}, "Did you mean `warehouse`"),
        ({"warehouse": "w", "metastore": "jdbc"}, "'jdbc' is not supported"),
        ({"warehouse": "w", "resolving-file-io.enabled": "true"}, "resolving-file-io.enabled"),
        ({"warehouse": "w", "table-default.bucket": "many"}, "table-default.bucket"),
        ({"warehouse": "w", "table-default.s3.secret-key": SECRET}, "every reader"),
        ({"metastore": "rest"}, "'uri' is not set"),
        (catalog_options(1) | {"uri": f"http://me:{SECRET}@127.0.0.1:1"}, "password"),
        (catalog_options(1) | {"token": f"{SECRET}\nX: y"}, "'token'"),
        (catalog_options(1) | {"token.provider": "dlf", "dlf.access-key-secret": SECRET}, "DLF"),
    ],
)
def test_a_bad_option_stops_the_start(binary, tmp_path, options, cause):
    command = [binary, "serve", "--listen", "127.0.0.1:0", *catalog_flags("c", options)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and "`c`" in done.stderr and cause in done.stderr
    assert SECRET not in done.stderr


def test_catalogs_that_are_down_leave_the_others_alone(start_server, warehouse):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        flags = [
            *catalog_flags("closed", catalog_options(free_port())),
            *catalog_flags("mute", catalog_options(silent.getsockname()[1])),
        ]
        with start_server(*flags).connect() as db:
            db.run("CREATE TABLE t AS SELECT 1 AS id")
            assert db.rows("SHOW CATALOGS") == [("closed",), ("mute",), ("paimon",)]
            assert listed(db) == listed(db) == {("paimon", "default", "t")}
            assert db.rows(f"SELECT * FROM paimon.`{warehouse}/default.db/t`") == [(1,)]
            for statement in ["USE closed.default", "DROP TABLE IF EXISTS closed.default.t"]:
                with refused("`closed`", "cannot reach", code="IO"):
                    db.run(statement)
