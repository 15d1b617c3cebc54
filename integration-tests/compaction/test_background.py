"""Compaction after writes: its triggers, its races, and how it stops."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import JavaError
from harness.flight import eventually

KEYED = "'primary-key' = 'id', 'bucket' = '1'"


def create(db, options):
    db.run(f"CREATE TABLE t (id BIGINT, v STRING) TBLPROPERTIES ({options})")


def file_count(db):
    return db.value("SELECT count(*) FROM `t$files`")


def kinds(db):
    return [
        kind for (kind,) in db.rows("SELECT commit_kind FROM `t$snapshots` ORDER BY snapshot_id")
    ]


def load_overlapping_runs(db):
    """The last write sets off a compaction that takes a while."""
    create(db, KEYED)
    for run in range(5):
        db.run(f"INSERT INTO t SELECT id, md5(CAST(id + {run} AS STRING)) FROM range(100000)")


@pytest.mark.parametrize(
    "options",
    [KEYED, "'primary-key' = 'id'", "'bucket' = '-1'", "'bucket' = '1', 'bucket-key' = 'id'"],
    ids=["fixed", "dynamic", "append", "bucketed-append"],
)
def test_small_commits_do_not_pile_up(start_server, java, options):
    server = start_server()
    with server.connect() as db:
        create(db, options)
        for key in range(100):
            db.run(f"INSERT INTO t VALUES ({key}, 'v')")
        eventually(lambda: file_count(db) <= 10)
    # Java's write may compact too, and would lose to a compaction that still runs here.
    server.process.terminate()
    assert server.process.wait(60) == 0
    java.write("t", [(100, "v")])
    rows = java.read("t")
    assert (rows if "bucket-key" in options else sorted(rows)) == [(key, "v") for key in range(101)]
    with start_server().connect() as db:
        assert db.rows("SELECT count(*), sum(id) FROM t") == [(101, 5050)]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("'write-only' = 'false'", "AAAAAC"),
        ("'num-sorted-run.compaction-trigger' = '3'", "AAACAAC"),
        ("'compaction.force-up-level-0' = 'true'", "ACACACACAC"),
        ("'write-only' = 'true'", "AAAAA"),
    ],
)
def test_triggers_are_those_of_java(db, paimon, options, expected):
    create(db, f"{KEYED}, 'commit.force-compact' = 'true', {options}")
    db.run("CREATE TABLE theirs LIKE t")
    for key in range(5):
        db.run(f"INSERT INTO t VALUES ({key}, 'v')")
        paimon.write("theirs", [(key, "v")])
    assert "".join(kind[0] for kind in kinds(db)) == expected
    theirs = db.rows("SELECT commit_kind FROM `theirs$snapshots` ORDER BY snapshot_id")
    assert "".join(kind[0] for (kind,) in theirs) == expected


def test_a_tombstone_stays_while_an_older_level_has_its_key(db, paimon):
    create(db, f"{KEYED}, 'write-only' = 'true'")
    db.run(
        "INSERT INTO t SELECT id, md5(CAST(id AS STRING)) FROM range(5000)", "CALL sys.compact('t')"
    )
    for key in range(4):
        paimon.write("t", [(key, "gone")], "-D")
    db.run("CALL sys.compact('t', compact_strategy => 'minor')")
    assert db.rows("SELECT level, record_count FROM `t$files` ORDER BY 1") == [(4, 4), (5, 5000)]
    assert len(paimon.read("t")) == 4996
    db.run("CALL sys.compact('t')")
    assert db.rows("SELECT level, record_count FROM `t$files`") == [(5, 4996)]


def test_columns_added_meanwhile_survive(db):
    create(db, KEYED)
    for key in range(20):
        db.run(
            f"ALTER TABLE t ADD COLUMN c{key} INT", f"INSERT INTO t (id, c{key}) VALUES ({key}, 1)"
        )
    eventually(lambda: file_count(db) <= 5)
    assert [row[2:].index(1) for row in db.rows("SELECT * FROM t ORDER BY id")] == list(range(20))


@pytest.mark.parametrize("extra", ["'write-only' = 'false'", "'deletion-vectors.enabled' = 'true'"])
def test_two_servers_lose_no_write_and_leave_no_file(start_server, paimon, stray_files, extra):
    servers = [start_server(), start_server()]
    with servers[0].connect() as db:
        create(db, f"{KEYED}, {extra}")

    def write(number):
        with servers[number % 2].connect() as db:
            for step in range(15):
                key = number * 10 + step % 5
                db.run(f"INSERT INTO t VALUES ({key}, '{step}')")
                assert db.rows(f"SELECT v FROM t WHERE id = {key}") == [(str(step),)]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    for server in servers:
        server.process.terminate()
        server.process.wait()
    expected = [(number * 10 + key, str(10 + key)) for number in range(4) for key in range(5)]
    assert sorted(paimon.read("t")) == expected
    assert not stray_files("t")


def test_java_notices_that_we_compacted_first(db, paimon):
    create(db, f"{KEYED}, 'write-only' = 'true'")
    db.run("INSERT INTO t VALUES (1, 'a')", "INSERT INTO t VALUES (1, 'b')")
    theirs = paimon.prepare_compaction("t")
    db.run("CALL sys.compact('t')")
    with pytest.raises(JavaError, match="conflict"):
        theirs.commit()
    assert paimon.read("t") == [(1, "b")]


def test_a_failing_compaction_fails_no_write(db, server, warehouse):
    create(db, f"{KEYED}, 'commit.force-compact' = 'true'")
    db.run("INSERT INTO t VALUES (0, 'v'), (99, 'v')")
    [first] = warehouse.rglob("data-*")
    content = first.read_bytes()
    first.write_bytes(content[:10])
    for key in range(1, 7):
        db.run(f"INSERT INTO t VALUES ({key}, 'v')")
    assert "compaction" in server.log()
    assert len(list(warehouse.rglob("data-*"))) == 7
    first.write_bytes(content)
    assert db.value("SELECT count(*) FROM t") == 8


def test_drop_stops_it(db, server, warehouse):
    load_overlapping_runs(db)
    eventually(lambda: len(list(warehouse.rglob("data-*"))) > 5)
    db.run("DROP TABLE t")
    server.process.terminate()
    assert server.process.wait() == 0
    assert not list((warehouse / "default.db").iterdir())
    assert "failed" not in server.log()


def test_shutdown_leaves_no_file(server, stray_files, paimon):
    with server.connect() as db:
        load_overlapping_runs(db)
    server.process.terminate()
    assert server.process.wait() == 0
    assert not stray_files("t")
    assert len(paimon.lookup("t", id=7)) == 1
