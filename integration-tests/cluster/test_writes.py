"""Workers write the files, and the coordinator commits once."""

from pathlib import Path

import pytest

from harness import refused

KEYED = "'primary-key' = 'id,part', 'bucket' = '4'"
SOURCE = "SELECT id, amount, shop % 3 AS part FROM sales"


def written_bytes(process):
    return int(Path(f"/proc/{process.process.pid}/io").read_text().split("wchar: ")[1].split()[0])


def listed_files(db, table):
    return {Path(path).name for (path,) in db.rows(f"SELECT file_path FROM `{table}$files`")}


def kinds(db, table):
    return [
        k for (k,) in db.rows(f"SELECT commit_kind FROM `{table}$snapshots` ORDER BY snapshot_id")
    ]


def create(db, options):
    db.run(
        "CREATE TABLE t (id BIGINT, amount DECIMAL(12,2), part INT) PARTITIONED BY (part)"
        f" TBLPROPERTIES ({options}, 'write-only' = 'true')"
    )


@pytest.mark.parametrize(
    "options, buckets",
    [(KEYED, 4), ("'bucket' = '-1'", 1), (f"{KEYED}, 'changelog-producer' = 'input'", 4)],
)
def test_each_worker_writes_its_rows(sales, spread, db, java, options, buckets):
    create(db, options)
    spread.run(f"INSERT INTO t {SOURCE}")
    assert kinds(db, "t") == ["APPEND"]
    assert len(listed_files(db, "t")) > 3 * buckets, "one writer makes a file for each bucket"
    assert sorted(java.read("t")) == sorted(db.rows("SELECT * FROM t")) == sorted(db.rows(SOURCE))


def test_later_writes_win_and_overwrites_replace(sales, spread, db, java):
    create(db, KEYED)
    spread.run(
        f"INSERT INTO t {SOURCE}",
        "INSERT INTO t SELECT id, amount + 1, part FROM t",
        "INSERT INTO t VALUES (0, -1, 0)",
        "INSERT OVERWRITE t PARTITION (part = 2) SELECT id % 100, 9 FROM sales",
    )
    expected = db.rows(
        "SELECT id, if(id = 0, -1, amount + 1), shop % 3 FROM sales WHERE shop % 3 < 2"
        " UNION ALL SELECT id, 9, 2 FROM range(100)"
    )
    assert sorted(java.read("t")) == sorted(spread.rows("SELECT * FROM t")) == sorted(expected)


def test_rows_of_one_key_from_several_workers_fold(sales, spread, db, java):
    create(
        db, f"{KEYED}, 'merge-engine' = 'aggregation', 'fields.amount.aggregate-function' = 'sum'"
    )
    spread.run("INSERT INTO t SELECT shop, amount, 0 FROM sales")
    expected = sorted(db.rows("SELECT shop, sum(amount), 0 FROM sales GROUP BY shop"))
    assert sorted(java.read("t")) == sorted(db.rows("SELECT * FROM t")) == expected


def test_tables_that_need_one_writer_get_it(sales, spread, db):
    create(db, "'primary-key' = 'id'")
    spread.run(f"INSERT INTO t {SOURCE}", f"CREATE TABLE copy AS {SOURCE}")
    assert (
        sorted(db.rows("SELECT * FROM t"))
        == sorted(db.rows("SELECT * FROM copy"))
        == sorted(db.rows(SOURCE))
    )


def test_a_failed_write_changes_nothing(sales, spread, db):
    create(db, KEYED)
    with refused("amount", code="INVALID_ARGUMENT"):
        spread.run("INSERT INTO t SELECT id, if(id = 19999, 1e20, 1), 0 FROM sales")
    assert kinds(db, "t") == []


@pytest.mark.parametrize(
    "options",
    [
        KEYED,
        f"{KEYED}, 'changelog-producer' = 'lookup', 'deletion-vectors.enabled' = 'true'",
        "'compaction.min.file-num' = '2'",
    ],
)
def test_compaction(sales, spread, db, java, coordinator, workers, options):
    create(db, options)
    db.run(f"INSERT INTO t {SOURCE}", f"INSERT INTO t {SOURCE} WHERE id % 5 = 0")
    before = [written_bytes(process) for process in (coordinator, *workers)]
    spread.run("CALL sys.compact(table => 't')")
    own, *theirs = (
        written_bytes(p) - b for p, b in zip((coordinator, *workers), before, strict=True)
    )
    assert own < sum(theirs) / 2
    assert kinds(db, "t") == ["APPEND", "APPEND", "COMPACT"]
    keyed = "primary-key" in options
    expected = db.rows(SOURCE if keyed else f"{SOURCE} UNION ALL {SOURCE} WHERE id % 5 = 0")
    assert len(listed_files(db, "t")) == (12 if keyed else 3)
    assert sorted(java.read("t")) == sorted(db.rows("SELECT * FROM t")) == sorted(expected)


def test_compaction_after_a_write_makes_deletion_vectors(sales, spread, db, java):
    spread.run(
        "CREATE TABLE t (id BIGINT, amount DECIMAL(12,2), part INT)"
        f" TBLPROPERTIES ({KEYED}, 'deletion-vectors.enabled' = 'true')",
        f"INSERT INTO t {SOURCE}",
        "INSERT INTO t SELECT id, 0, shop % 3 FROM sales WHERE id % 50 = 0",
    )
    expected = db.rows("SELECT id, if(id % 50 = 0, 0, amount), shop % 3 FROM sales")
    assert db.value("SELECT count(*) FROM `t$table_indexes` WHERE index_type = 'DELETION_VECTORS'")
    assert sorted(java.read("t")) == sorted(spread.rows("SELECT * FROM t")) == sorted(expected)
