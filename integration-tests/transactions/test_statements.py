"""BEGIN, COMMIT, ROLLBACK and savepoints, and what they leave on disk."""

import pyarrow as pa
import pytest

from harness import refused
from harness.flight import eventually

LARGE = "SELECT CAST(id AS INT) + 10, 0 FROM range(400000)"


def commits(db, table):
    rows = db.rows(f"SELECT commit_kind FROM `{table}$snapshots` ORDER BY snapshot_id")
    return [kind for (kind,) in rows if kind != "COMPACT"]


@pytest.mark.parametrize(
    "begin, commit, rollback",
    [
        ("BEGIN", "COMMIT", "ROLLBACK"),
        ("start transaction read write;", "commit work;", "rollback work"),
        ("BEGIN TRANSACTION ISOLATION LEVEL REPEATABLE READ", "END", "ABORT"),
    ],
)
def test_writes_are_private_until_they_are_committed(db, other, accounts, begin, commit, rollback):
    for end, expected in ((rollback, 300), (commit, 8)):
        db.run(begin, "DELETE FROM a", "INSERT INTO a VALUES (7, 7)", "UPDATE a SET n = n + 1")
        assert db.rows("SELECT * FROM a") == [(7, 8)]
        assert other.value("SELECT sum(n) FROM a") == 300
        db.run(end)
        assert db.value("SELECT sum(n) FROM a") == other.value("SELECT sum(n) FROM a") == expected
    assert commits(db, "a") == ["APPEND", "OVERWRITE"]


def test_small_writes_wait_in_memory_and_become_one_file(db, accounts, files):
    before = files()
    db.run("BEGIN", *(f"INSERT INTO a VALUES ({key}, 1)" for key in range(10, 60)))
    assert files() == before
    db.run("UPDATE a SET n = 2 WHERE id = 10", "UPDATE a SET n = n + 1 WHERE id = 10", "COMMIT")
    assert db.rows("SELECT count(*), sum(n) FROM a WHERE id >= 10") == [(50, 52)]
    assert commits(db, "a") == ["APPEND", "APPEND"]
    assert len([path for path in files() - before if path.suffix == ".parquet"]) == 1


def test_a_failed_statement_changes_nothing(db, other, accounts):
    db.run("BEGIN", "INSERT INTO a VALUES (4, 4)")
    for sql in (
        "UPDATE a SET n = 1 / (id - 4)",
        "INSERT INTO a SELECT CAST(id AS INT), 1 / (399999 - id) FROM range(400000)",
        "INSERT INTO a VALUES (5, 5), (NULL, 6)",
        "SELEC 1",
    ):
        with refused(code="INVALID_ARGUMENT"):
            db.run(sql)
    db.run("COMMIT")
    assert other.rows("SELECT * FROM a ORDER BY id") == [(1, 100), (2, 100), (3, 100), (4, 4)]


def test_savepoints_nest_and_can_be_returned_to_twice(db, accounts):
    db.run("BEGIN", "UPDATE a SET n = 1", "SAVEPOINT outer_one", "UPDATE a SET n = 2")
    db.run("SAVEPOINT `inner one`", "UPDATE a SET n = 3", "DELETE FROM b")
    db.run("ROLLBACK TO `inner one`")
    assert db.rows("SELECT (SELECT max(n) FROM a), count(*) FROM b") == [(2, 3)]
    for _ in range(2):
        db.run("TRUNCATE TABLE a", "ROLLBACK WORK TO SAVEPOINT OUTER_ONE")
    with refused("inner one", code="NOT_FOUND"):
        db.run("RELEASE SAVEPOINT `inner one`")
    db.run("RELEASE outer_one", "COMMIT")
    assert db.value("SELECT sum(n) FROM a") == 3
    assert commits(db, "b") == ["APPEND"]


def test_misplaced_and_unsupported_statements_are_refused_by_name(db, accounts):
    db.run("COMMIT", "ROLLBACK")
    for sql in ("SAVEPOINT s", "ROLLBACK TO s", "SET TRANSACTION READ ONLY"):
        with refused("BEGIN first", "FailedPrecondition", code="UNKNOWN"):
            db.run(sql)
    with refused("SERIALIZABLE", code="NOT_IMPLEMENTED"):
        db.run("BEGIN ISOLATION LEVEL SERIALIZABLE")
    db.run("BEGIN READ ONLY")
    for sql in ("DELETE FROM a", "DROP TABLE a"):
        with refused("READ ONLY", "FailedPrecondition", code="UNKNOWN"):
            db.run(sql)
    db.run("ROLLBACK", "BEGIN", "DELETE FROM a WHERE id = 1")
    for sql in ("BEGIN", "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"):
        with refused("already under way", "FailedPrecondition", code="UNKNOWN"):
            db.run(sql)
    assert db.value("SELECT count(*) FROM a") == 2


def test_ddl_commits_what_came_before_and_the_transaction_goes_on(db, other, accounts):
    db.run("BEGIN", "DELETE FROM a WHERE id = 1", "SHOW TABLES", "DESCRIBE a", "USE default")
    db.run("CREATE TEMPORARY VIEW v AS SELECT * FROM a")
    assert (db.value("SELECT count(*) FROM v"), other.value("SELECT count(*) FROM a")) == (2, 3)
    db.run("DROP VIEW v", "CREATE TEMPORARY VIEW v AS SELECT 1", "DROP TABLE v")
    assert other.value("SELECT count(*) FROM a") == 3
    db.run("CREATE TABLE c AS SELECT * FROM a", "DELETE FROM c", "ROLLBACK")
    assert other.rows("SELECT (SELECT count(*) FROM a), count(*) FROM c") == [(2, 2)]


def test_ingest_and_batches_join(db, other, accounts):
    db.run("BEGIN")
    db.ingest("a", pa.table({"id": [4], "n": [4]}))
    db.ingest("a", pa.table({"id": [5], "n": [5]}), "create_append")
    with db.connection.cursor() as cursor:
        cursor.executemany("INSERT INTO a VALUES (?, ?)", [(6, 6), (7, 7)])
    assert (db.value("SELECT count(*) FROM a"), other.value("SELECT count(*) FROM a")) == (7, 3)
    db.run("ROLLBACK")
    assert db.value("SELECT count(*) FROM a") == 3


def test_a_result_outlives_its_transaction(db, accounts):
    db.run("BEGIN", f"INSERT INTO a {LARGE}")
    with db.connection.cursor() as cursor:
        cursor.execute("SELECT * FROM a")
        db.run("ROLLBACK")
        assert cursor.fetch_arrow_table().num_rows == 400_003


@pytest.mark.parametrize("ending", ["rollback", "close", "timeout", "shutdown"])
def test_an_unfinished_transaction_leaves_no_file(start_server, accounts, files, ending):
    server, before = start_server("--transaction-timeout", "2s"), files()
    db = server.connect()
    db.run("BEGIN", "INSERT OVERWRITE a VALUES (9, 9)", "DELETE FROM b WHERE id = 1")
    assert files() > before
    if ending == "rollback":
        db.run("ROLLBACK")
    elif ending == "close":
        db.connection.close()
    elif ending == "shutdown":
        server.process.terminate()
    eventually(lambda: files() == before)
    if ending == "timeout":
        for sql in ("INSERT INTO a VALUES (5, 5)", "COMMIT"):
            with refused("rolled back after 2s", "Aborted", code="UNKNOWN"):
                db.run(sql)
        assert db.value("SELECT count(*) FROM a") == 3


def test_upkeep_spares_what_an_open_transaction_needs(db, other, accounts):
    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ", "INSERT OVERWRITE b VALUES (9, 9)")
    db.run("SELECT * FROM a")
    other.run(
        "INSERT OVERWRITE a VALUES (5, 5)",
        "CALL sys.expire_snapshots(table => 'a', retain_max => 1, retain_min => 1)",
    )
    now = other.value("SELECT CAST(current_timestamp() AS STRING)")
    other.run(f"CALL sys.remove_orphan_files(table => 'b', older_than => '{now}')")
    assert db.value("SELECT sum(n) FROM a") == 300
    db.run("COMMIT")
    assert other.rows("SELECT * FROM b") == [(9, 9)]


def test_a_commit_whose_files_were_removed_fails_whole(db, other, accounts, files):
    before = files()
    db.run("BEGIN", "DELETE FROM a WHERE id = 1", "INSERT OVERWRITE b VALUES (9, 9)")
    for path in files() - before:
        path.unlink()
    with refused("default.b", "orphan", "Aborted", code="UNKNOWN"):
        db.run("COMMIT")
    assert other.rows("SELECT (SELECT count(*) FROM a), count(*) FROM b") == [(3, 3)]


def test_tables_of_two_catalogs_cannot_be_written_together(start_server, accounts, tmp_path):
    with start_server("--conf", f"spark.sql.catalog.far.warehouse={tmp_path}/far").connect() as db:
        db.run("CREATE TABLE far.default.t (id INT, n INT)", "BEGIN")
        db.run("INSERT INTO far.default.t SELECT * FROM a")
        with refused("default.t", "default.a", "one catalog", code="NOT_IMPLEMENTED"):
            db.run("DELETE FROM a")
        db.run("COMMIT")
        assert db.rows("SELECT (SELECT count(*) FROM a), count(*) FROM far.default.t") == [(3, 3)]
