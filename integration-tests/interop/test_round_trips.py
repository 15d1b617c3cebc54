"""We and Java Paimon take turns on one table. No key may be doubled or lost."""

import random

import pyarrow as pa
import pytest

COLUMNS = "id BIGINT, part STRING, v INT"
SCHEMA = pa.schema([("id", pa.int64()), ("part", pa.string()), ("v", pa.int32())])
PARTS = ["a", "b/c=d", "é ü"]
SMALL_BUCKETS = {"dynamic-bucket.target-row-num": "15"}
LAYOUTS = {
    "one bucket": (["id"], [], {"bucket": "1"}),
    "fixed buckets": (["id"], [], {"bucket": "3"}),
    "bucket key": (["part", "id"], [], {"bucket": "4", "bucket-key": "id"}),
    "dynamic buckets": (["id"], [], SMALL_BUCKETS),
    "partitions, fixed buckets": (["id", "part"], ["part"], {"bucket": "2"}),
    "partitions, dynamic buckets": (["part", "id"], ["part"], SMALL_BUCKETS),
}


def create(creator, db, java, key, partition_by, options):
    if creator == "java":
        java.create("t", COLUMNS, key, partition_by, options)
        return
    options = {**options, "primary-key": ",".join(key)} if key else options
    properties = ", ".join(f"'{name}' = '{value}'" for name, value in options.items())
    partitions = f"PARTITIONED BY ({', '.join(partition_by)})" if partition_by else ""
    db.run(f"CREATE TABLE t ({COLUMNS}) {partitions} TBLPROPERTIES ({properties})")


def ingest(db, rows):
    db.ingest("t", pa.table(list(zip(*rows, strict=True)), schema=SCHEMA))


@pytest.mark.parametrize("creator", ["us", "java"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_writers_take_turns(db, java, layout, creator):
    key, partition_by, options = LAYOUTS[layout]
    # Our compaction ends before Java's turn, or Java's own could lose the race and fail.
    create(creator, db, java, key, partition_by, {**options, "commit.force-compact": "true"})
    rng = random.Random(f"{layout} {creator}")
    model = {}

    def key_of(row):
        return tuple(row[SCHEMA.names.index(column)] for column in key)

    steps = ["ours", "java", "ours", "delete", "ours", "compact", "ours", "java", "ours", "compact"]
    for number, step in enumerate(steps[creator == "java" :]):
        # The key range widens, so that every turn has both known and new keys.
        ids = [rng.randrange(-20, 20 + 10 * number) for _ in range(40)]
        rows = [(id, rng.choice(PARTS), rng.choice([None, *range(20)])) for id in ids]
        if step == "compact":
            java.compact("t")
        elif step == "delete":
            doomed = rng.sample(sorted(model), 10)
            java.write("t", [model.pop(doomed_key) for doomed_key in doomed], kinds="-D")
        else:
            ingest(db, rows) if step == "ours" else java.write("t", rows)
            model.update((key_of(row), row) for row in rows)

        expected = sorted(model.values(), key=repr)
        assert sorted(java.read("t"), key=repr) == expected, f"Java's read after {step}"
        assert sorted(db.rows("SELECT * FROM t"), key=repr) == expected, f"our read after {step}"
        assert db.value("SELECT count(*) FROM t") == len(model)
        small = [row for row in expected if row[2] is not None and row[2] < 5]
        assert sorted(java.read("t", ("v", "<", 5)), key=repr) == small
        assert sorted(db.rows("SELECT * FROM t WHERE v < 5"), key=repr) == small
        where = " AND ".join(f"{column} = ?" for column in key)
        for probe in map(key_of, rows[:2]):
            found = [model[probe]] if probe in model else []
            assert java.lookup("t", **dict(zip(key, probe, strict=True))) == found
            assert db.rows(f"SELECT * FROM t WHERE {where}", probe) == found


@pytest.mark.parametrize("creator", ["us", "java"])
@pytest.mark.parametrize("partition_by", [[], ["part"]], ids=["flat", "partitioned"])
@pytest.mark.parametrize(
    "options", [{"bucket": "-1"}, {"bucket": "3", "bucket-key": "id"}], ids=["plain", "bucketed"]
)
def test_append_tables_keep_every_row(db, java, creator, partition_by, options):
    create(creator, db, java, [], partition_by, options)
    rows = [(id % 7, [*PARTS, None, ""][id % 5], id) for id in range(35)]
    ingest(db, rows)
    java.write("t", rows)
    if "bucket-key" in options:
        java.compact("t")
    ingest(db, rows)

    expected = sorted(rows * 3, key=repr)
    assert sorted(java.read("t"), key=repr) == expected
    assert sorted(db.rows("SELECT * FROM t"), key=repr) == expected
    for id in range(7):
        assert len(java.lookup("t", id=id)) == 15
        assert db.value("SELECT count(*) FROM t WHERE id = ?", [id]) == 15
    for part in [*PARTS, None, ""]:
        assert len(java.lookup("t", part=part)) == 21
    assert db.value("SELECT count(*) FROM t WHERE part IS NULL") == 21


@pytest.mark.parametrize("options", [{"bucket": "2"}, SMALL_BUCKETS], ids=["fixed", "dynamic"])
def test_java_commits_a_compaction_that_began_before_our_upsert(db, java, options):
    create("us", db, java, ["id"], [], options)
    for v in (1, 2):
        ingest(db, [(id, "a", v) for id in range(40)])
    compaction = java.prepare_compaction("t")
    ingest(db, [(id, "a", 3) for id in range(20, 50)])
    assert db.value("SELECT sum(v) FROM t") == 20 * 2 + 30 * 3
    compaction.commit()

    expected = [(id, "a", 2 if id < 20 else 3) for id in range(50)]
    assert sorted(java.read("t")) == expected
    assert db.rows("SELECT * FROM t ORDER BY id") == expected
    java.write("t", [(id, "a", 4) for id in range(50)])
    assert db.rows("SELECT count(*), sum(v) FROM t") == [(50, 200)]


def test_java_commits_other_keys_that_it_wrote_before_our_commit(db, java):
    create("us", db, java, ["id"], [], {"bucket": "2"})
    theirs = java.prepare_write("t", [(id, "java", 0) for id in range(0, 40, 2)])
    ingest(db, [(id, "ours", 0) for id in range(1, 40, 2)])
    theirs.commit()
    ingest(db, [(id, "later", 0) for id in range(10)])

    expected = [(id, "later" if id < 10 else ["java", "ours"][id % 2], 0) for id in range(40)]
    assert sorted(java.read("t")) == expected
    assert db.rows("SELECT * FROM t ORDER BY id") == expected


@pytest.mark.parametrize("options", [{"bucket": "2"}, SMALL_BUCKETS], ids=["fixed", "dynamic"])
def test_our_commit_wins_over_one_that_java_made_while_we_wrote(db, java, options):
    create("us", db, java, ["id"], [], options)
    ingest(db, [(0, "first", 0)])

    def batches():
        yield pa.record_batch([list(range(30)), ["ours"] * 30, [1] * 30], schema=SCHEMA)
        # In descending order, so that dynamic buckets fill with other keys than ours would.
        java.write("t", [(id, "java", 2) for id in reversed(range(70))])
        yield pa.record_batch([list(range(30, 60)), ["ours"] * 30, [1] * 30], schema=SCHEMA)

    db.ingest("t", pa.RecordBatchReader.from_batches(SCHEMA, batches()))

    expected = [(id, "ours", 1) if id < 60 else (id, "java", 2) for id in range(70)]
    assert sorted(java.read("t")) == expected
    assert db.rows("SELECT * FROM t ORDER BY id") == expected
    java.write("t", [(id, "last", 3) for id in range(70)])
    assert db.rows("SELECT count(*), sum(v) FROM t") == [(70, 210)]


def test_java_expires_our_snapshots_and_we_carry_on(db, java, warehouse):
    retention = {"snapshot.num-retained.min": "1", "snapshot.num-retained.max": "1"}
    create("us", db, java, ["id"], [], {**SMALL_BUCKETS, **retention})
    for v in range(3):
        ingest(db, [(id, "a", v) for id in range(40)])
    assert db.value("SELECT sum(v) FROM t") == 80
    java.compact("t")
    java.write("t", [(40, "a", 2)])
    assert not (warehouse / "default.db/t/snapshot/snapshot-1").exists()

    ingest(db, [(0, "a", 2), (41, "a", 2)])
    expected = [(id, "a", 2) for id in range(42)]
    assert sorted(java.read("t")) == expected
    assert db.rows("SELECT * FROM t ORDER BY id") == expected


def test_java_reads_the_manifests_that_many_commits_leave(db, java):
    options = {"bucket": "1", "manifest.merge-min-count": "4", "write-only": "true"}
    create("us", db, java, ["id"], [], options)
    for id in range(25):
        ingest(db, [(id % 20, "a", id)])
        if id == 10:
            java.compact("t")
    assert sorted(java.read("t")) == [(id, "a", id + 20 if id < 5 else id) for id in range(20)]
    assert len(java.read("t", options={"scan.snapshot-id": 7})) == 7
    latest = max(java.records("t$snapshots"), key=lambda snapshot: snapshot["snapshot_id"])
    stored = sum(file["record_count"] for file in java.records("t$files"))
    assert latest["total_record_count"] == stored


def test_a_table_that_java_dropped_and_made_again_is_not_served_from_cache(db, java):
    for v in (1, 2):
        create("java", db, java, ["id"], [], {"bucket": "1"})
        java.write("t", [(1, "a", v)])
        java.write("t", [(2, "a", v)])
        assert db.rows("SELECT * FROM t ORDER BY id") == [(1, "a", v), (2, "a", v)]
        java.drop("t")


def test_an_overwrite_by_java_shows_in_the_next_statement(db, java):
    create("us", db, java, ["id", "part"], ["part"], {"bucket": "2"})
    ingest(db, [(1, "a", 1), (2, "a", 1), (1, "b", 1)])
    assert db.value("SELECT count(*) FROM t") == 3
    java.write("t", [(3, "a", 2)], overwrite={"part": "a"})
    assert db.rows("SELECT * FROM t ORDER BY id") == [(1, "b", 1), (3, "a", 2)]


@pytest.mark.parametrize("version", ["0.8.2", "0.9.0", "1.0.1"])
@pytest.mark.parametrize("options", [{"bucket": "2"}, SMALL_BUCKETS], ids=["fixed", "dynamic"])
def test_we_continue_a_table_of_an_older_release(db, java_release, version, options):
    old = java_release(version)
    create("java", db, old, ["id", "part"], ["part"], options)
    old.write("t", [(id, PARTS[id % 3], 1) for id in range(60)])
    old.write("t", [(id, PARTS[id % 3], 1) for id in range(5)], kinds="-D")
    assert db.value("SELECT count(*) FROM t") == 55
    ingest(db, [(id, PARTS[id % 3], 2) for id in range(30, 90)])

    expected = [(id, PARTS[id % 3], 1 if id < 30 else 2) for id in range(5, 90)]
    assert db.rows("SELECT * FROM t ORDER BY id") == expected
    assert sorted(java_release("1.2.0").read("t")) == expected
