"""`tag.automatic-creation` makes the tags that Java makes of the same history."""

import datetime as dt
import json
import shutil

import pytest

from harness import refused

START = dt.datetime(2024, 2, 28, 22, 10, tzinfo=dt.UTC)
MINUTES = [0, 30, 55, 115, 125, 300, 1600, 1610, 4000]
HOURLY = {"tag.creation-period": "hourly"}


@pytest.fixture(autouse=True)
def utc(monkeypatch):
    """The zone of the servers, which names their tags, is that of the JVM."""
    monkeypatch.setenv("TZ", "UTC")


@pytest.fixture
def java(java_release):
    return java_release("1.2.0")


def tags(java, table):
    return sorted((tag["tag_name"], tag["snapshot_id"]) for tag in java.records(f"{table}$tags"))


def set_options(db, options):
    pairs = ", ".join(f"'{key}' = '{value}'" for key, value in options.items())
    db.run(f"ALTER TABLE t SET TBLPROPERTIES ({pairs})")


@pytest.mark.parametrize(
    "options",
    [
        {"tag.period-formatter": "without_dashes", "sink.watermark-time-zone": "Asia/Shanghai"},
        {**HOURLY, "tag.creation-delay": "10 min"},
        {**HOURLY, "tag.automatic-completion": "true", "tag.period-formatter": "without_dashes"},
        {"tag.creation-period": "two-hours", "tag.num-retained-max": "2"},
        {"tag.creation-period-duration": "45 min"},
        {"tag.automatic-creation": "process-time"},
    ],
)
def test_periods_are_tagged_as_by_java(db, java, warehouse, options):
    folder = warehouse / "default.db/t"
    quiet = "'snapshot.time-retained' = '9999 d', 'compaction.min.file-num' = '99'"
    db.run(f"CREATE TABLE t (n INT) TBLPROPERTIES ({quiet})")
    for n, minutes in enumerate(MINUTES, 1):
        db.run(f"INSERT INTO t VALUES ({n})")
        path = folder / f"snapshot/snapshot-{n}"
        millis = int(START.timestamp() + 60 * minutes) * 1000
        times = {"timeMillis": millis, "watermark": millis if n > 1 else None}
        path.write_text(json.dumps(json.loads(path.read_text()) | times))
    db.run("ALTER TABLE t CREATE TAG mine AS OF VERSION 1")
    set_options(db, {"tag.automatic-creation": "watermark", **options})
    shutil.copytree(folder, warehouse / "default.db/theirs")
    for n in (10, 11):
        db.run(f"INSERT INTO t VALUES ({n})")
        java.write("theirs", [(n,)])
        assert tags(java, "t") == tags(java, "theirs")
    assert len(tags(java, "t")) > 2
    for name, snapshot in tags(java, "t"):
        assert len(java.read("t", options={"scan.tag-name": name})) == snapshot


def test_an_incremental_read_up_to_an_automatic_tag(db, java):
    db.run("CREATE TABLE t (n INT) TBLPROPERTIES ('primary-key' = 'n')")
    for n, tag in enumerate(["2024-12-01", "2024-12-02", "2024-12-02b", "2024-12-04"]):
        db.run(f"INSERT INTO t VALUES ({n})", f"ALTER TABLE t CREATE TAG `{tag}`")
    read = "SELECT n FROM paimon_incremental_to_auto_tag('t', ?) ORDER BY n"
    for day, rows in [(1, []), (2, [(1,)]), (3, []), (4, [(2,), (3,)])]:
        tag = f"2024-12-0{day}"
        theirs = sorted(java.read("t", options={"incremental-to-auto-tag": tag}))
        assert db.rows(read, (tag,)) == theirs == rows
    with refused("automatic tag"):
        db.rows(read, ("2024-12-02b",))


def test_batch_mode_moves_the_days_tag_to_each_write(db, java, warehouse):
    db.run("CREATE TABLE t (n INT)", "INSERT INTO t VALUES (1)")
    db.run("ALTER TABLE t CREATE TAG mine", "ALTER TABLE t CREATE TAG `batch-write-2001-01-01`")
    options = {
        "tag.automatic-creation": "batch",
        "tag.num-retained-max": "1",
        "tag.default-time-retained": "2 d",
        "tag.create-success-file": "true",
    }
    set_options(db, options)
    db.run("INSERT INTO t VALUES (2)", "INSERT INTO t VALUES (3)")
    name = "batch-write-" + str(db.value("SELECT max(commit_time) FROM `t$snapshots`").date())
    expected = [(name, 3, "PT48H"), ("mine", 1, None)]
    assert db.rows("SELECT tag_name, snapshot_id, time_retained FROM `t$tags`") == expected
    marks = warehouse / "default.db/t/tag/tag-success-file"
    assert [path.name for path in marks.iterdir()] == [f"{name}_SUCCESS"]

    set_options(db, {"tag.batch.customized-name": "current"})
    db.run("INSERT INTO t VALUES (4)")
    assert db.value("CALL sys.expire_snapshots('t', 1, 1)") == 3
    assert db.rows("SHOW TAGS t") == [("current",), ("mine",)]
    assert [path.name for path in marks.iterdir()] == ["current_SUCCESS"]
    assert len(java.read("t", options={"scan.tag-name": "current"})) == 4
