"""Whatever deletes files leaves exactly those that Java needs for the remaining history."""

import datetime as dt
import json
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import flight

from harness import refused
from harness.flight import RawClient

KEYED = {"primary-key": "p,id", "bucket": "1"}
KINDS = {
    "append": {},
    "keyed": KEYED,
    "dynamic": {"primary-key": "p,id"},
    "vectors": {**KEYED, "deletion-vectors.enabled": "true", "write-only": "false"},
    "changelog": {**KEYED, "changelog-producer": "lookup", "write-only": "false"},
}
BRIEF = {"write-only": "false", "snapshot.num-retained.min": "1", "snapshot.num-retained.max": "1"}
EXPIRE = "CALL sys.expire_snapshots('t', retain_max => {0}, retain_min => {0})"


@pytest.fixture
def java(java_release):
    return java_release("1.2.0")


@pytest.fixture
def folder(warehouse):
    return warehouse / "default.db/t"


def create(db, options):
    properties = ", ".join(f"'{k}' = '{v}'" for k, v in {"write-only": "true", **options}.items())
    db.run(
        f"CREATE TABLE t (p STRING, id INT, v INT) PARTITIONED BY (p) TBLPROPERTIES ({properties})"
    )


def churn(db, rounds):
    """Adds, compacts and overwrites files."""
    for n in rounds:
        db.run(
            f"INSERT INTO t VALUES ('a', {n}, {n}), ('a', {n + 1}, {n}), ('b', 0, {n})",
            "CALL sys.compact('t')",
            f"INSERT OVERWRITE t PARTITION (p = 'b') VALUES (0, {-n})",
        )


def versions(folder):
    """The file of each snapshot and tag, with the options that read it."""
    for kind, option in [("snapshot", "scan.snapshot-id"), ("tag", "scan.tag-name")]:
        for path in folder.glob(f"{kind}/{kind}-*"):
            yield path, {option: path.name.removeprefix(f"{kind}-")}


def history(java, folder):
    return {path.name: sorted(java.read("t", options=at)) for path, at in versions(folder)}


def names(folder, pattern):
    return {path.name for path in folder.glob(pattern)}


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def assert_tidy(java, folder, before=None):
    """Java reads every version as it did before, and needs every file to do so."""
    eventually(lambda: not names(folder, "expiring/*"))
    now = history(java, folder)
    assert now and (before is None or now.items() <= before.items())
    data, metadata, changelogs = set(), set(), 0
    for path, at in versions(folder):
        data |= {Path(file["file_path"]).name for file in java.records("t$files", options=at)}
        metadata |= {file["file_name"] for file in java.records("t$manifests", options=at)}
        snapshot = json.loads(path.read_text())
        metadata |= {v for k, v in snapshot.items() if k.endswith(("List", "Manifest")) and v}
        changelogs += bool(snapshot.get("changelogManifestList"))
    assert names(folder, "*/bucket-*/data-*") == data
    assert names(folder, "manifest/*") == metadata
    assert changelogs <= len(names(folder, "*/bucket-*/changelog-*")) <= 2 * changelogs
    if len(now) == 1:
        assert names(folder, "index/*") == {f["file_name"] for f in java.records("t$table_indexes")}


def age(folder):
    for path in folder.rglob("*"):
        os.utime(path, (1e9, 1e9))


@pytest.mark.parametrize("kind", KINDS)
def test_expiry_keeps_exactly_what_snapshots_and_tags_need(db, java, folder, kind):
    create(db, KINDS[kind])
    churn(db, [1])
    # With deletion vectors, Java does not list the level-0 files that are all snapshot 1 has.
    early = 2 if kind == "vectors" else 1
    db.run(f"CALL sys.create_tag('t', 'early', {early})", "CALL sys.create_tag('t', 'later')")
    churn(db, [2, 3])
    before = history(java, folder)
    count = len(names(folder, "snapshot/snapshot-*"))
    assert db.query(EXPIRE.format(3)).to_pylist() == [{"deleted_snapshots_count": count - 3}]
    assert_tidy(java, folder, before)

    db.run("CALL sys.create_tag('t', 'current')")
    assert db.value("CALL sys.expire_tags('t')") == "No expired tags."
    expired = db.rows("CALL sys.expire_tags('t', '2999-01-01')")
    assert expired == [("current",), ("early",), ("later",)]
    assert_tidy(java, folder, before)
    assert db.value(EXPIRE.format(1)) == 2
    assert_tidy(java, folder, before)


def test_consumers_hold_expiry_back(db, java):
    create(db, {})
    db.run(*(f"INSERT INTO t VALUES ('a', {n}, 0)" for n in range(5)))
    for consumer, snapshot in [("job1", 2), ("job12", 3), ("other", 4)]:
        assert db.value("CALL sys.reset_consumer('t', ?, ?)", (consumer, snapshot))
    assert db.value(EXPIRE.format(1)) == 1
    db.run("CALL sys.clear_consumers('t', 'job.*', 'job1.')")
    assert sorted(java.read("t$consumers")) == [("job12", 3), ("other", 4)]
    db.run("CALL sys.reset_consumer('t', 'job12')")
    assert db.value(EXPIRE.format(1)) == 2


def test_a_branch_keeps_its_files(db, java, folder):
    create(db, KEYED)
    churn(db, [1])
    rows = sorted(java.read("t", options={"scan.snapshot-id": 1}))
    branch = folder / "branch/branch-b"
    shutil.copytree(folder / "schema", branch / "schema")
    (branch / "snapshot").mkdir()
    shutil.copy(folder / "snapshot/snapshot-1", branch / "snapshot")
    java.write("t$branch_b", [("c", 1, 1)])
    churn(db, [2])
    age(folder)
    db.run(EXPIRE.format(1))
    assert db.rows("CALL sys.remove_orphan_files('t')") == [(0, 0)]
    assert sorted(java.read("t$branch_b")) == [*rows, ("c", 1, 1)]

    db.run("CALL sys.create_tag('t', 'x')", "CALL sys.reset_consumer('t', 'job', 6)")
    assert db.value("CALL sys.purge_files('t')") == "Success"
    assert history(java, folder) == {"snapshot-7": []}
    assert not names(folder, "branch/*") | names(folder, "consumer/*")
    assert_tidy(java, folder)


def test_changelogs_can_outlive_their_snapshots(db, java, folder):
    create(db, {**KEYED, "changelog.time-retained": "1 d"})
    churn(db, [1, 2])
    written = {
        Path(file["file_path"]).name
        for file in java.records("t$files", options={"scan.snapshot-id": 1})
    }
    db.run(EXPIRE.format(1))
    age(folder)
    assert db.rows("CALL sys.remove_orphan_files('t')") == [(0, 0)]
    assert names(folder, "changelog/changelog-*") == {f"changelog-{n}" for n in range(1, 6)}
    assert written <= names(folder, "*/bucket-*/*")
    rows = sorted(java.read("t"))
    options = "changelog.num-retained.min=1,changelog.num-retained.max=1"
    db.run(f"CALL sys.expire_snapshots('t', options => '{options}')")
    assert names(folder, "changelog/changelog-*") == {"changelog-5"}
    assert not written & names(folder, "*/bucket-*/*")
    assert sorted(java.read("t")) == rows


def test_commits_expire_unless_the_table_is_write_only(db, java, folder):
    create(db, {**KEYED, **BRIEF, "write-only": "true"})
    churn(db, [1])
    db.run("CALL sys.create_tag('t', 'brief', time_retained => '1 ms')")
    assert len(names(folder, "snapshot/snapshot-*")) == 3
    db.run("ALTER TABLE t SET TBLPROPERTIES ('write-only' = 'false')")
    churn(db, [2])
    assert len(names(folder, "snapshot/snapshot-*")) == 1
    eventually(lambda: not names(folder, "tag/*"))
    assert_tidy(java, folder)


def test_a_running_query_keeps_its_files(db, server, java, folder):
    create(db, BRIEF)
    db.run("INSERT INTO t SELECT CAST(id % 40 AS STRING), id, id FROM range(400000)")
    files = names(folder, "*/bucket-*/*")
    with server.connect() as reader, reader.connection.cursor() as cursor:
        cursor.execute("SELECT id, repeat(p, 400) FROM t")
        batches = cursor.fetch_record_batch()
        rows = batches.read_next_batch().num_rows
        db.run("TRUNCATE TABLE t", EXPIRE.format(1))
        assert names(folder, "snapshot/snapshot-*") == {"snapshot-2"}
        assert names(folder, "*/bucket-*/*") == files
        assert rows + sum(batch.num_rows for batch in batches) == 400000
    assert_tidy(java, folder)


@pytest.mark.parametrize("kind", ["keyed", "vectors"])
def test_expiry_beside_writers_readers_and_compaction(db, server, java, folder, kind):
    create(db, {**KINDS[kind], **BRIEF})

    def work(worker):
        with server.connect() as client:
            for n in range(25):
                client.run(f"INSERT INTO t VALUES ('a', {worker}, {n})")
                assert client.value(f"SELECT v FROM t WHERE id = {worker}") == n
                client.run(EXPIRE.format(1))

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, range(4)))
    db.run("CALL sys.compact('t')")
    assert sorted(java.read("t")) == [("a", worker, 24) for worker in range(4)]
    assert_tidy(java, folder)


@pytest.mark.parametrize("gone", ["nothing", "data", "manifests"])
def test_an_expiry_that_was_killed_is_finished_by_the_next(db, java, folder, gone):
    create(db, KEYED)
    churn(db, [1, 2])
    before = history(java, folder)
    # The states on the way are found from a whole run.
    saved = shutil.copytree(folder, folder.parent / "saved")
    db.run(EXPIRE.format(2))
    undone = {"nothing": ["manifest/*", "*/bucket-*/*"], "data": ["manifest/*"]}
    for pattern in undone.get(gone, ["manifest/manifest-list-*"]):
        for path in saved.glob(pattern):
            shutil.copy(path, folder / path.relative_to(saved))
    for n in range(1, 5):
        shutil.copy(saved / f"snapshot/snapshot-{n}", folder / f"expiring/retired-{n}")
    assert db.value(EXPIRE.format(2)) == 0
    assert_tidy(java, folder, before)


def test_nothing_is_deleted_while_a_tag_cannot_be_read(db, folder):
    create(db, KEYED)
    churn(db, [1])
    db.run("CALL sys.create_tag('t', 'x', 1)")
    (folder / "tag/tag-x").write_text("{")
    age(folder)
    files = names(folder, "*/bucket-*/*") | names(folder, "manifest/*")
    for call in [EXPIRE.format(1), "CALL sys.remove_orphan_files('t')"]:
        with pytest.raises(Exception, match="tag-x"):
            db.run(call)
    assert names(folder, "*/bucket-*/*") | names(folder, "manifest/*") == files


def test_orphans_go_and_nothing_else(db, java, folder):
    create(db, KINDS["dynamic"])
    churn(db, [1])
    db.run("CALL sys.create_tag('t', 'x', 1)", EXPIRE.format(2))
    before = history(java, folder)
    orphans = [folder / name for name in ["p=a/bucket-0/data-x", "manifest/m", "index/i"]]
    for path in [*orphans, folder / "notes.txt", folder / "p=a/_SUCCESS"]:
        path.write_text("12345")
    assert db.rows("CALL sys.remove_orphan_files('t')") == [(0, 0)]
    age(folder)
    assert db.rows("CALL sys.remove_orphan_files('default.*', dry_run => true)") == [(3, 15)]
    assert all(path.exists() for path in orphans)
    assert db.rows("CALL sys.remove_orphan_files('t')") == [(3, 15)]
    assert (folder / "notes.txt").exists() and (folder / "p=a/_SUCCESS").exists()
    assert_tidy(java, folder, before)


def test_the_files_of_a_running_write_are_not_orphans(db, server, java, folder):
    create(db, {"write-buffer-size": "1 mb", "target-file-size": "64 kb"})
    db.run("INSERT INTO t VALUES ('a', 0, 0)")
    ids = pa.array(range(100_000), pa.int32())
    batch, resume = pa.record_batch({"p": ["b"] * len(ids), "id": ids, "v": ids}), threading.Event()
    sent = 0

    def batches():
        nonlocal sent
        while not names(folder, "p=b/bucket-*/*"):
            sent += 1
            yield batch
        resume.wait()

    with server.connect() as writer, ThreadPoolExecutor() as pool:
        write = pool.submit(
            writer.ingest, "t", pa.RecordBatchReader.from_batches(batch.schema, batches())
        )
        try:
            eventually(lambda: names(folder, "p=b/bucket-*/*"))
            time.sleep(1.5)
            now = dt.datetime.now(dt.UTC).strftime("%Y-%m-%d %H:%M:%S.%f")
            assert db.rows("CALL sys.remove_orphan_files('t', ?)", (now,)) == [(0, 0)]
        finally:
            resume.set()
        write.result()
    assert db.value("SELECT max(id) FROM t") == len(ids) - 1
    assert db.value("SELECT count(*) FROM t") == sent * len(ids) + 1


def test_partitions_expire_by_their_values(db, java, folder):
    create(db, {})
    values = ["20010101", "20020202", "29990101", "2001011", "backlog", None]
    for value in values:
        db.rows("INSERT INTO t VALUES (?, 1, 1)", (value,))
    call = "CALL sys.expire_partitions('t', '1 d', {})"
    assert db.value(call.format("expire_strategy => 'update-time'")) == "No expired partitions."
    assert db.rows(call.format("'yyyyMMdd', max_expires => 1")) == [("p=20010101",)]
    assert db.rows(call.format("'yyyyMMdd HH', '$p 07'")) == [("p=20020202",)]
    assert {row[0] for row in java.read("t")} == set(values[2:])
    assert len(java.read("t", options={"scan.snapshot-id": 6})) == 6
    assert len(db.rows("CALL sys.expire_partitions('t', '0 s', NULL, NULL, 'update-time')")) == 4
    assert java.read("t") == []
    db.run(EXPIRE.format(1))
    assert_tidy(java, folder)


def test_partitions_expire_after_commits(db, java):
    options = {"partition.expiration-time": "7 d", "partition.expiration-check-interval": "0 s"}
    create(db, {**options, "write-only": "false"})
    db.run("INSERT INTO t VALUES ('2001-01-01', 1, 1), ('2999-01-01', 2, 2)")
    eventually(lambda: db.value("SELECT count(*) FROM t") == 1)
    assert java.read("t") == [("2999-01-01", 2, 2)]


def test_manifests_are_merged(db, java, folder):
    create(db, KINDS["dynamic"])
    churn(db, [1, 2])
    rows = sorted(java.read("t"))
    assert db.value("CALL sys.compact_manifest('t')")
    assert [m["num_deleted_files"] for m in java.records("t$manifests")] == [0]
    db.run(EXPIRE.format(1))
    assert sorted(java.read("t")) == rows
    assert_tidy(java, folder)


def test_partitions_are_marked_done(db, folder):
    create(db, {})
    assert db.value("CALL sys.mark_partition_done('t', 'p=a;p=../b')")
    for name in ["p=a", "p=..%2Fb"]:
        marker = json.loads((folder / name / "_SUCCESS").read_text())
        assert marker.keys() == {"creationTime", "modificationTime"}


def test_bad_calls_change_nothing(db, folder):
    create(db, KEYED)
    churn(db, [1])
    files = set(folder.rglob("*"))
    for call, cause in [
        ("expire_snapshots('t', 1)", "retain_min"),
        ("expire_snapshots('t', 0, 0)", "at least one"),
        ("expire_snapshots('t', older_than => 'soon')", "older_than"),
        ("expire_snapshots('t', options => 'bucket=2')", "bucket"),
        ("remove_orphan_files('t', '2999-01-01')", "past"),
        ("remove_orphan_files('t', dry_run => 'perhaps')", "dry_run"),
        ("expire_partitions('t')", "expiration_time"),
        ("expire_partitions('t', '1 d', 'yyyy-ww')", "ww"),
        ("reset_consumer('t', '../x', 1)", "consumer"),
        ("reset_consumer('t', 'job', 99)", "99"),
        ("clear_consumers('t', '(')", "regular expression"),
        ("mark_partition_done('t', 'id=1')", "partition column"),
    ]:
        with refused(cause):
            db.run(f"CALL sys.{call}")
    assert set(folder.rglob("*")) == files


def test_expiry_survives_sigkill_at_each_stage(db, java, folder, start_server):
    create(db, KEYED)
    churn(db, range(20))
    db.run("CALL sys.create_tag('t', 'x', 30)")
    tagged, rows = sorted(java.read("t", options={"scan.tag-name": "x"})), sorted(java.read("t"))
    call = "CALL sys.expire_snapshots('t', 1, 1, max_deletes => 20)"

    def expire(server):
        with suppress(flight.FlightError):
            RawClient(server).plan(call)

    # Each server dies as soon as the first file of a stage has gone.
    for watched in ["snapshot", "p=b/bucket-0", "manifest"]:
        files, server = set(os.listdir(folder / watched)), start_server()
        with ThreadPoolExecutor() as pool:
            running = pool.submit(expire, server)
            while files <= set(os.listdir(folder / watched)) and not running.done():
                time.sleep(0.0002)
            server.kill()
        assert not files <= set(os.listdir(folder / watched))
        earliest = db.value("SELECT min(snapshot_id) FROM `t$snapshots`")
        assert java.read("t", options={"scan.snapshot-id": earliest})
    db.run(call, call, call)
    assert_tidy(java, folder, {"tag-x": tagged, "snapshot-60": rows})


def test_a_sweep_spares_a_branch_that_moves_into_the_table_meanwhile(
    db, java, folder, start_server
):
    create(db, {})
    db.run("INSERT INTO t VALUES ('a', 1, 1)", "CALL sys.create_tag('t', 'x')")
    db.run("CALL sys.create_branch('t', 'b', 'x')", "INSERT OVERWRITE t VALUES ('a', 2, 2)")
    db.run(EXPIRE.format(1))
    # Reading this tag stops the sweep after the table's snapshots and before the branch's.
    pause, content = folder / "tag/tag-pause", (folder / "snapshot/snapshot-2").read_text()
    os.mkfifo(pause)
    with ThreadPoolExecutor() as pool, start_server().connect() as other:
        sweep = pool.submit(db.run, "CALL sys.delete_tag('t', 'x')")
        with pause.open("w") as tag:
            pause.unlink()
            other.run("CALL sys.fast_forward('t', 'b')", "CALL sys.delete_branch('t', 'b')")
            tag.write(content)
        sweep.result()
    assert java.read("t") == [("a", 1, 1)]
    assert_tidy(java, folder)


def test_a_long_reader_and_a_long_writer_outlast_compaction_and_expiry(db, server, java, folder):
    create(db, {**KEYED, **BRIEF})
    db.run(*["INSERT INTO t SELECT CAST(id % 8 AS STRING), id, 1 FROM range(80000)"] * 2)
    one = pa.array([1], pa.int32())
    batch, resume = pa.record_batch({"p": ["late"], "id": one, "v": one}), threading.Event()

    def batches():
        yield batch
        resume.wait()

    with server.connect() as reader, server.connect() as writer, ThreadPoolExecutor() as pool:
        stream = pa.RecordBatchReader.from_batches(batch.schema, batches())
        write = pool.submit(writer.ingest, "t", stream)
        with reader.connection.cursor() as cursor:
            try:
                cursor.execute("SELECT v, repeat(p, 1000) FROM t")
                result = cursor.fetch_record_batch()
                values = result.read_next_batch()["v"].to_pylist()
                db.run("UPDATE t SET v = 2", "CALL sys.compact('t')", EXPIRE.format(1))
            finally:
                resume.set()
            values += [v for batch in result for v in batch["v"].to_pylist()]
        write.result()
    assert values == [1] * 80000
    assert sorted(java.read("t", ("id", "=", 1))) == [("1", 1, 2), ("late", 1, 1)]
    db.run("DELETE FROM t WHERE p <> 'late'")
    assert_tidy(java, folder)


@pytest.mark.parametrize(
    "call",
    [
        "rollback('t', 'x')",
        "replace_tag('t', 'old')",
        "delete_tag('t', 'old')",
        "fast_forward('t', 'b')",
    ],
)
def test_changes_to_history_leave_no_file_behind(db, java, folder, call):
    create(db, KINDS["dynamic"])
    churn(db, [1])
    db.run("CALL sys.create_tag('t', 'old', 1)", "CALL sys.create_tag('t', 'x')", EXPIRE.format(1))
    db.run("CALL sys.create_branch('t', 'b', 'x')", "INSERT INTO `t$branch_b` VALUES ('c', 1, 1)")
    churn(db, [2])
    branch = sorted(java.read("t$branch_b"))
    db.run(f"CALL sys.{call}")
    assert sorted(java.read("t$branch_b")) == branch
    db.run("CALL sys.delete_branch('t', 'b')")
    assert_tidy(java, folder)
