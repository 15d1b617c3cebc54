"""The states in which a crash can leave a commit to several tables, made by undoing its last steps."""

import json
import os
import time

import pytest

BEFORE, AFTER = [(1, 100)], [(1, 100), (2, 2)]


@pytest.fixture
def crash(db, server, warehouse):
    """Leaves `a` and `b` at their marks, with or without the record that commits them."""

    def run(decided, change="INSERT INTO {} VALUES (2, 2)"):
        for table in "ab":
            db.run(
                f"CREATE TABLE {table} (id INT, n INT) TBLPROPERTIES ('primary-key' = 'id')",
                f"INSERT INTO {table} VALUES (1, 100)",
            )
        db.run("BEGIN", change.format("a"), change.format("b"), "COMMIT")
        parts = []
        for table in "ab":
            folder = warehouse / "default.db" / table / "snapshot"
            mark, snapshot = (json.loads((folder / f"snapshot-{n}").read_text()) for n in (2, 3))
            (folder / "snapshot-3").unlink()
            (folder / "LATEST").write_text("2")
            place = {"location": f"default.db/{table}", "metadataDir": f"default.db/{table}"}
            parts.append({"table": f"default.{table}", "mark": mark, "snapshot": snapshot, **place})
        record = warehouse / ".transactions" / snapshot["commitUser"].removeprefix("transaction:")
        if decided:
            record.write_text(json.dumps({"committed": parts}))
        return record

    return run


def test_java_reads_compacts_and_continues_tables_with_marks(db, java, warehouse, accounts):
    db.run("BEGIN", "UPDATE a SET n = 1 WHERE id = 1", "INSERT INTO b VALUES (4, 4)", "COMMIT")
    assert not list((warehouse / ".transactions").iterdir())
    kinds = [row["commit_kind"] for row in java.records("b$snapshots")]
    assert sorted(kinds) == ["APPEND", "APPEND", "COMPACT"]
    assert len(java.read("b", options={"scan.snapshot-id": 2})) == 3
    assert java.read("b", options={"incremental-between": "1,3"}) == [(4, 4)]
    java.write("b", [(4, 5)])
    java.compact("b")
    assert java.lookup("a", id=1) == [(1, 1)]
    assert java.lookup("b", id=4) == db.rows("SELECT * FROM b WHERE id = 4") == [(4, 5)]


def test_a_reader_publishes_a_decided_transaction(crash, db, java_release):
    crash(decided=True)
    java = java_release("1.2.0")
    assert java.read("a") == BEFORE
    assert db.rows("SELECT * FROM a ORDER BY id") == sorted(java.read("a")) == AFTER
    db.run("INSERT INTO b VALUES (2, 3)")
    assert sorted(java.read("b")) == [(1, 100), (2, 3)]


def test_a_writer_aborts_an_undecided_transaction(crash, db):
    record = crash(decided=False)
    assert db.rows("SELECT * FROM a") == BEFORE
    assert not record.exists()
    db.run("INSERT INTO a VALUES (3, 3)")
    assert json.loads(record.read_text()) == {"committed": []}
    assert db.rows("SELECT id FROM a UNION ALL SELECT id FROM b ORDER BY id") == [(1,), (1,), (3,)]


def test_start_up_finishes_a_transaction_whose_mark_java_buried(crash, start_server, java):
    record = crash(decided=True)
    java.write("a", [(3, 3)])
    start_server()
    assert sorted(java.read("a")) == [*AFTER, (3, 3)]
    assert sorted(java.read("b")) == AFTER
    long_ago = time.time() - 2 * 86_400
    os.utime(record, (long_ago, long_ago))
    start_server()
    assert len(java.records("a$snapshots")) == 4
    assert not record.exists()


@pytest.mark.parametrize(
    "procedure",
    [
        "remove_orphan_files(table => 'a', older_than => '{now}')",
        "expire_snapshots(table => 'a', retain_max => 1, retain_min => 1)",
    ],
)
def test_upkeep_publishes_a_buried_transaction_first(crash, db, java_release, warehouse, procedure):
    crash(decided=True)
    java_release("1.2.0").write("a", [(3, 3)])
    for path in warehouse.rglob("*"):
        os.utime(path, (time.time() - 60, time.time() - 60))
    now = db.value("SELECT CAST(current_timestamp() AS STRING)")
    db.run(f"CALL sys.{procedure.format(now=now)}")
    assert db.rows("SELECT * FROM a ORDER BY id") == [*AFTER, (3, 3)]


def test_a_part_whose_files_java_replaced_is_reported(crash, start_server, java_release):
    crash(decided=True, change="INSERT OVERWRITE {} VALUES (2, 2)")
    java = java_release("1.2.0")
    java.write("a", [(3, 3)], overwrite={})
    assert "its change to table default.a is lost" in start_server().log()
    assert (java.read("a"), java.read("b")) == ([(3, 3)], [(2, 2)])
