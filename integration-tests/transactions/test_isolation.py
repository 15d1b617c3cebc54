"""What a transaction sees of others, and when it conflicts with them."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from adbc_driver_manager import Error

from harness import refused

REPEATABLE = "BEGIN ISOLATION LEVEL REPEATABLE READ"
KINDS = {
    "key": "'primary-key' = 'id'",
    "append": "'bucket' = '-1'",
    "append with vectors": "'deletion-vectors.enabled' = 'true'",
    "key with vectors": "'primary-key' = 'id', 'deletion-vectors.enabled' = 'true'",
    "partial update": "'primary-key' = 'id', 'merge-engine' = 'partial-update'",
}


def aborted(table):
    return refused("Aborted", f"default.{table}", code="UNKNOWN")


def test_read_committed_sees_new_commits_beside_its_own(db, other, accounts):
    db.run("BEGIN", "UPDATE a SET n = 1 WHERE id = 1")
    other.run("UPDATE a SET n = 2 WHERE id = 2")
    assert db.rows("SELECT n FROM a ORDER BY id") == [(1,), (2,), (100,)]
    db.run("UPDATE a SET n = n + 1 WHERE id = 2", "COMMIT")
    assert other.rows("SELECT n FROM a ORDER BY id") == [(1,), (3,), (100,)]


def test_repeatable_read_sees_all_tables_as_of_its_first_statement(db, other, accounts):
    db.run(REPEATABLE, "SELECT * FROM a")
    other.run("BEGIN", "UPDATE a SET n = 0", "UPDATE b SET n = 200", "COMMIT")
    other.run("INSERT INTO b VALUES (4, 4)", "CREATE TABLE c AS SELECT 1 AS n")
    totals = "SELECT (SELECT sum(n) FROM a), (SELECT sum(n) FROM b), count(*) FROM c"
    assert db.rows(totals) == [(300, 300, 0)]
    db.run("INSERT INTO b VALUES (5, 5)", "COMMIT")
    assert db.rows(totals) == [(0, 609, 1)]


@pytest.mark.parametrize("kind", KINDS)
def test_only_a_change_to_the_same_row_conflicts(db, other, accounts, kind):
    db.run(
        f"CREATE TABLE t (id INT, n INT) TBLPROPERTIES ({KINDS[kind]})",
        "INSERT INTO t VALUES (1, 0), (2, 0)",
        "INSERT INTO t VALUES (3, 0)",
    )
    db.run("BEGIN", "UPDATE t SET n = n + 1 WHERE id % 4 = 2")
    other.run("UPDATE t SET n = n + 10 WHERE id <> 2", "CALL sys.compact(table => 't')")
    db.run("COMMIT")

    db.run("BEGIN", "DELETE FROM a", "UPDATE t SET n = n + 1 WHERE id = 2")
    other.run("UPDATE t SET n = n + 10 WHERE id = 2")
    assert (2, 2) in db.rows("SELECT * FROM t")
    with aborted("t"):
        db.run("COMMIT")
    assert db.rows("SELECT * FROM t ORDER BY id") == [(1, 10), (2, 11), (3, 10)]
    assert db.value("SELECT count(*) FROM a") == 3


def test_a_plain_insert_wins_unless_reads_are_repeatable(db, other, accounts):
    db.run("BEGIN", "INSERT INTO a VALUES (9, 1)")
    other.run("INSERT INTO a VALUES (9, 2)")
    db.run("COMMIT", REPEATABLE)
    assert db.value("SELECT n FROM a WHERE id = 9") == 1
    db.run("INSERT INTO a VALUES (9, 3)")
    other.run("INSERT INTO a VALUES (9, 4)")
    with aborted("a"):
        db.run("COMMIT")


@pytest.mark.parametrize(
    "ours, theirs",
    [
        ("UPDATE a SET n = 1 WHERE id = 1", "DELETE FROM a WHERE id = 1"),
        ("DELETE FROM a", "UPDATE a SET n = 1 WHERE id = 1"),
        ("UPDATE a SET n = 1 WHERE id = 1", "TRUNCATE TABLE a"),
        ("INSERT OVERWRITE a SELECT id, n + 1 FROM a", "INSERT INTO a VALUES (9, 9)"),
        (
            "MERGE INTO a USING (SELECT 9 AS id, 1 AS n) s ON a.id = s.id "
            "WHEN NOT MATCHED THEN INSERT *",
            "INSERT INTO a VALUES (9, 9)",
        ),
        ("INSERT INTO a VALUES (9, 9)", "DROP TABLE a"),
        ("UPDATE a SET n = 1", "CREATE OR REPLACE TABLE a AS SELECT * FROM b"),
        ("INSERT INTO a VALUES (9, 9)", "ALTER TABLE a RENAME TO c"),
    ],
)
def test_a_conflict_undoes_every_table(db, other, accounts, ours, theirs):
    db.run("BEGIN", ours, "INSERT INTO b VALUES (9, 9)")
    other.run(theirs)
    with aborted("a"):
        db.run("COMMIT")
    assert db.value("SELECT count(*) FROM b") == 3


def test_a_savepoint_can_undo_the_conflicting_change(db, other, accounts):
    db.run("BEGIN", "UPDATE a SET n = 1 WHERE id = 1", "SAVEPOINT s", "DELETE FROM a WHERE id = 2")
    other.run("UPDATE a SET n = 2 WHERE id = 2")
    db.run("SELECT * FROM a", "ROLLBACK TO s", "COMMIT")
    assert other.rows("SELECT n FROM a ORDER BY id") == [(1,), (2,), (100,)]


def test_a_column_that_is_added_meanwhile(db, other, accounts):
    db.run("BEGIN", "UPDATE a SET n = 1 WHERE id = 1")
    other.run("ALTER TABLE a ADD COLUMN note STRING", "UPDATE a SET note = 'x' WHERE id = 2")
    db.run("INSERT INTO a VALUES (4, 4, 'y')", "DELETE FROM a WHERE id = 3", "COMMIT")
    assert db.rows("SELECT * FROM a ORDER BY id") == [(1, 1, None), (2, 100, "x"), (4, 4, "y")]
    db.run("BEGIN", "UPDATE a SET n = 2 WHERE id = 1")
    other.run("ALTER TABLE a ADD COLUMN more INT", "UPDATE a SET more = 1 WHERE id = 1")
    with aborted("a"):
        db.run("COMMIT")


def test_transfers_on_two_servers_are_never_seen_half_done(server, start_server, db, accounts):
    servers = [server, start_server()]
    total = "SELECT (SELECT sum(n) FROM a) + (SELECT sum(n) FROM b)"

    def transfer(worker):
        rng, done = random.Random(worker), 0
        with servers[worker % 2].connect() as client:
            while done < 6:
                client.run(
                    REPEATABLE if worker == 0 else "BEGIN",
                    f"UPDATE a SET n = n - 1 WHERE id = {rng.randint(1, 3)}",
                    f"UPDATE b SET n = n + 1 WHERE id = {rng.randint(1, 3)}",
                )
                try:
                    client.run("COMMIT")
                    done += 1
                except Error as error:
                    assert "Aborted" in str(error)

    with ThreadPoolExecutor() as pool, servers[1].connect() as far:
        workers = [pool.submit(transfer, worker) for worker in range(4)]
        while not all(worker.done() for worker in workers):
            assert db.value(total) == far.value(total) == 600
            db.run(REPEATABLE)
            assert db.value("SELECT sum(n) FROM b") + db.value("SELECT sum(n) FROM a") == 600
            db.run("COMMIT")
        for worker in workers:
            worker.result()
    assert db.rows("SELECT (SELECT sum(n) FROM a), sum(n) FROM b") == [(276, 324)]
