"""Databases and tables: their names, their folders, and what other processes see."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from adbc_driver_manager import Error

from harness import refused


def tree(warehouse):
    return sorted(str(path.relative_to(warehouse)) for path in warehouse.rglob("*"))


def test_database_properties_are_kept(db, start_server):
    db.run(
        "CREATE DATABASE Sales COMMENT 'orders' WITH DBPROPERTIES (team = 'a', old = 1)",
        "ALTER DATABASE sales SET DBPROPERTIES ('team' = 'b')",
        "ALTER DATABASE SALES UNSET DBPROPERTIES ('old')",
    )
    with start_server().connect() as other:
        details = dict(other.rows("DESCRIBE DATABASE EXTENDED sales"))
    assert details["Namespace Name"] == "Sales"
    assert (details["Comment"], details["Properties"]) == ("orders", "((team,b))")


def test_drop_deletes_every_file(db, warehouse):
    before = tree(warehouse)
    db.run("CREATE DATABASE d", "CREATE TABLE d.t AS SELECT 1 AS a", "CREATE TABLE u AS SELECT 1 a")
    with refused("CASCADE"):
        db.run("DROP DATABASE d")
    with refused("default"):
        db.run("DROP DATABASE default CASCADE")
    db.run("DROP DATABASE D CASCADE", "DROP TABLE U", "DROP TABLE IF EXISTS d.t")
    assert tree(warehouse) == before


def test_names_ignore_case_and_keep_their_spelling(db):
    db.run("CREATE TABLE `Żółw` (Id INT) TBLPROPERTIES ('primary-key' = 'ID')")
    with refused("Żółw", code="ALREADY_EXISTS"):
        db.run("CREATE TABLE `żÓŁW` (a INT)")
    assert db.rows("SHOW TBLPROPERTIES `żółw` ('primary-key')") == [("primary-key", "Id")]
    db.run("ALTER TABLE `żółw` RENAME TO `ŻÓŁW`")
    assert db.rows("SHOW TABLES") == [("default", "ŻÓŁW", False)]


def test_names_that_java_made_alike_need_their_exact_spelling(db, java_release):
    java = java_release("1.2.0")
    java.create("ab", "lower INT")
    java.create("AB", "upper INT")
    assert db.rows("SHOW COLUMNS IN AB") == [("upper",)]
    with refused("`AB`", "`ab`"):
        db.run("DROP TABLE Ab")


def test_no_name_leaves_the_warehouse(db, warehouse):
    db.run("CREATE TABLE t (a INT)")
    before = tree(warehouse.parent)
    for name in ["../x", "..", ".", "a/b", "a\\b", " ", "../default.db/t", "t$files", "x" * 300]:
        for sql in [
            "CREATE TABLE `{}` (a INT)",
            "CREATE DATABASE `{}`",
            "ALTER TABLE t RENAME TO `{}`",
            "DROP TABLE `{}`",
            "DROP DATABASE `{}` CASCADE",
        ]:
            with refused():
                db.run(sql.format(name))
    assert tree(warehouse.parent) == before


def test_a_path_names_only_tables_in_the_warehouse(db, warehouse):
    db.run("CREATE TABLE t AS SELECT 1 AS a", "CREATE TABLE u AS SELECT 2 AS a")
    folder = warehouse / "default.db/t"
    for path in [folder, f"file://{folder}/", "default.db/t"]:
        assert db.rows(f"SELECT * FROM paimon.`{path}`") == [(1,)]
        assert db.rows(f"DESCRIBE paimon.`{path}`") == [("a", "int", None)]
    outside = (warehouse / "default.db/u").rename(warehouse.parent / "u")
    for path in [outside, "../u", warehouse / "../u"]:
        with refused("warehouse"):
            db.run(f"SELECT * FROM paimon.`{path}`")


def test_a_missing_name_suggests_the_nearest(db):
    db.run("CREATE DATABASE sales", "CREATE TABLE orders (amount INT)")
    with refused("`orders`", code="NOT_FOUND"):
        db.run("DESCRIBE ordres")
    with refused("`sales`", code="NOT_FOUND"):
        db.run("SHOW TABLES IN sale")
    with refused("`amount`"):
        db.run("ALTER TABLE orders RENAME COLUMN amonut TO x")


def test_a_failed_query_leaves_no_table_and_replaces_none(db, warehouse):
    db.run("CREATE TABLE t AS SELECT * FROM VALUES ('1'), ('x') AS v(a)")
    before = tree(warehouse)
    for statement in ["CREATE TABLE u", "CREATE OR REPLACE TABLE t"]:
        with refused():
            db.run(f"{statement} AS SELECT CAST(a AS INT) AS a FROM t")
    assert tree(warehouse) == before
    db.run("REPLACE TABLE t AS SELECT upper(a) AS b FROM t")
    assert db.rows("SELECT b FROM t ORDER BY b") == [("1",), ("X",)]


def test_a_table_that_java_recreates_is_never_stale(db, java_release):
    java = java_release("1.2.0")
    for column in ["a", "b"]:
        java.create("t", f"{column} STRING")
        java.write("t", [(column,)])
        assert db.query("SELECT * FROM t").to_pylist() == [{column: column}]
        db.run("REFRESH TABLE t")
        java.drop("t")
        with refused(code="NOT_FOUND"):
            db.run("SELECT * FROM t")


def test_a_folder_of_other_files_is_not_taken_over(db, warehouse):
    (warehouse / "default.db/empty/bucket-0").mkdir(parents=True)
    (warehouse / "default.db/raw").mkdir()
    (warehouse / "default.db/raw/notes.txt").write_text("mine")
    db.run("CREATE TABLE empty (a INT)", "DROP TABLE IF EXISTS raw")
    with refused("holds files"):
        db.run("CREATE TABLE raw (a INT)")
    assert (warehouse / "default.db/raw/notes.txt").read_text() == "mine"


def test_a_table_with_a_damaged_schema_can_be_dropped(db, warehouse):
    db.run("CREATE TABLE t (a INT)")
    (warehouse / "default.db/t/schema/schema-0").write_text("{")
    with pytest.raises(Error, match="schema-0"):
        db.run("DESCRIBE t")
    db.run("DROP TABLE t")
    assert tree(warehouse) == ["default.db"]


def test_two_servers_lose_no_change_and_create_a_table_once(db, server, start_server):
    db.run("CREATE TABLE t (a INT)")
    servers = [server, start_server()]

    def work(worker):
        with servers[worker % 2].connect() as client:
            for step in range(8):
                client.run(f"ALTER TABLE t ADD COLUMN c{worker}_{step} INT")
            try:
                client.run(f"CREATE TABLE once AS SELECT {worker} AS winner")
            except Error as error:
                return error.status_code.name
            return worker

    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(work, range(4)))
    assert len(db.rows("SHOW COLUMNS IN t")) == 1 + 4 * 8
    winners = [(outcome,) for outcome in outcomes if outcome != "ALREADY_EXISTS"]
    assert db.rows("SELECT * FROM once") == winners
