"""Rollback, after which snapshot ids repeat."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import refused
from harness.client import Client

SECOND = [(1, 2), (11, 0), (12, 0)]


@pytest.mark.parametrize(
    "call",
    [
        "rollback('t', snapshot => 2)",
        "rollback('t', '2')",
        "rollback('t', 'two')",
        "rollback('t', tag => 'two')",
        "rollback_to_timestamp('t', {time})",
        "rollback_to_watermark('t', 299)",
    ],
)
def test_every_target(db, rows, java_release, warehouse, call):
    times = {}
    for n in (1, 2, 3):
        path = warehouse / f"default.db/t/snapshot/snapshot-{n}"
        snapshot = json.loads(path.read_text())
        path.write_text(json.dumps(snapshot | {"watermark": 100 * n}))
        times[n] = snapshot["timeMillis"]
    db.run("CALL sys.create_tag('t', 'two', 2)", "CALL sys.create_tag('t', 'three', 3)")
    assert db.rows("CALL sys." + call.format(time=times[3] - 1)) == [(3, 2)]
    assert rows("t") == sorted(java_release("1.2.0").read("t")) == SECOND
    assert db.rows("SHOW TAGS t") == [("two",)]


def test_no_cache_serves_the_rows_of_a_reused_id(db, rows, java):
    for value in range(100, 104):
        db.run("CALL sys.rollback('t', snapshot => 1)")
        assert rows("t") == [(1, 1), (11, 0)]
        if value % 2:
            java.write("t", [(1, value)])
        else:
            db.run(f"INSERT INTO t VALUES (1, {value})")
        # Columns are cached once they are read repeatedly.
        for _ in range(3):
            assert rows("t") == rows("t VERSION AS OF 2") == [(1, value), (11, 0)]
            assert db.value("SELECT v FROM t WHERE id = 1") == value
            assert db.value("SELECT count(*) FROM t") == 2


def test_to_a_tag_whose_snapshot_expired(db, rows, expire, java):
    db.run("CALL sys.create_tag('t', 'one', 1, '1 d')")
    expire(1, 2)
    db.run("CALL sys.rollback('t', tag => 'one')")
    java.write("t", [(2, 2)])
    assert rows("t") == sorted(java.read("t")) == [(1, 1), (2, 2), (11, 0)]
    assert rows("(SELECT snapshot_id FROM `t$snapshots`)") == [(1,), (2,)]


def test_a_branch_outlives_the_rollback_of_its_origin(db, rows):
    db.run(
        "CALL sys.create_tag('t', 'two', 2)",
        "CALL sys.create_branch('t', 'kept', 'two')",
        "CALL sys.rollback('t', snapshot => 1)",
    )
    assert rows("`t$branch_kept`") == SECOND


def test_beside_writers_the_history_stays_whole(db, rows, server):
    def write(first):
        with Client(server.uri) as client:
            client.run(*(f"INSERT INTO t VALUES ({n}, 0)" for n in range(first, first + 20)))

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, first) for first in (100, 200)]
        db.run(*["CALL sys.rollback('t', snapshot => 2)"] * 10)
        for writer in writers:
            writer.result()
    snapshots = rows("(SELECT snapshot_id, delta_record_count FROM `t$snapshots`)")
    assert [n for n, _ in snapshots] == list(range(1, len(snapshots) + 1))
    assert len(rows("t")) == len(SECOND) + sum(added for _, added in snapshots[2:])


def test_refusals_change_nothing(db, rows):
    before = rows("t")
    for call, words in {
        "rollback('t')": "exactly one",
        "rollback('t', '1', 1)": "exactly one",
        "rollback('t', snapshot => 9)": "no version '9'",
        "rollback('t', tag => '1')": "no tag '1'",
        "rollback_to_timestamp('t', 5)": "or before",
        "rollback_to_timestamp('t', 'noon')": "milliseconds",
        "rollback_to_watermark('t', 5)": "watermark",
    }.items():
        with refused(words):
            db.run(f"CALL sys.{call}")
    assert rows("t") == before


def test_files_go_with_the_last_version_that_needs_them(db, rows, warehouse):
    def files():
        folder = warehouse / "default.db/t"
        return {path for name in ["bucket-0", "manifest"] for path in (folder / name).iterdir()}

    before = files()
    db.run(
        "INSERT INTO t VALUES (4, 4)",
        "CALL sys.create_tag('t', 'four')",
        "CALL sys.create_branch('t', 'b', 'four')",
        "INSERT INTO `t$branch_b` VALUES (5, 5)",
        "INSERT INTO t VALUES (6, 6)",
        "CALL sys.rollback('t', snapshot => 3)",
    )
    assert rows("`t$branch_b` WHERE id BETWEEN 4 AND 6") == [(4, 4), (5, 5)]
    db.run("CALL sys.delete_branch('t', 'b')")
    # A query that has just ended may hold its files for a moment.
    deadline = time.monotonic() + 30
    while files() != before and time.monotonic() < deadline:
        time.sleep(0.05)
    assert files() == before
