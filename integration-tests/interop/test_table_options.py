"""Options that change Java's files or its merge: we give Java's answers, and Java gives ours."""

import random

import pyarrow as pa
import pytest

SCHEMA = pa.schema(
    [("id", pa.int32()), ("part", pa.string()), ("seq", pa.int32()), ("v", pa.string())]
)
OPTIONS = [
    {"sequence.field": "seq"},
    {"sequence.field": "seq,v", "bucket": -1},
    {"num-sorted-run.compaction-trigger": 2, "target-file-size": "1 kb"},
    {"file-index.bloom-filter.columns": "v", "file-index.in-manifest-threshold": "1 b"},
    {"file-index.bitmap.columns": "v"},
    {"data-file.prefix": "rows-", "file.suffix.include.compression": True},
    {"data-file.thin-mode": True},
    {"file.format.per.level": "0:avro,5:orc"},
    {"manifest.compression": "snappy", "manifest.target-file-size": "1 kb"},
    {"manifest.delete-file-drop-stats": True, "manifest.merge-min-count": 2},
    {"metadata.stats-mode": "counts", "fields.v.stats-mode": "truncate(1)"},
    {"metadata.stats-mode": "none", "metadata.stats-dense-store": False},
    {"partition.default-name": "nothing"},
    {"bucket": -1, "dynamic-bucket.target-row-num": 3, "dynamic-bucket.initial-buckets": 2},
]


def ingest(db, rows):
    db.ingest("t", pa.table(list(zip(*rows, strict=True)), schema=SCHEMA))


def create(java, options, table="t"):
    java.create(table, "id INT, part STRING, seq INT, v STRING", ["part", "id"], ["part"], options)


def assert_shared_table_follows_java(db, java, options):
    """`t` is written by both, `alone` by Java only."""
    # Our compaction ends before Java's turn, or Java's own could lose the race and fail.
    options = {"bucket": 2, "commit.force-compact": True, **options}
    create(java, options)
    create(java, options, "alone")
    rng = random.Random(0)
    for step in ["java", "ours", "delete", "ours", "compact", "ours", "delete", "java", "ours"]:
        rows = [
            (rng.randrange(15), rng.choice(["a", ""]), rng.choice([None, 1, 2, 3]), f"v{n % 9}")
            for n in range(25)
        ]
        for table in ("alone", "t"):
            if step == "compact":
                java.compact(table)
            elif step == "ours" and table == "t":
                ingest(db, rows)
            else:
                java.write(table, rows, kinds="-D" if step == "delete" else "+I")

        expected = set(java.read("alone"))
        assert sorted(java.read("t"), key=repr) == sorted(expected, key=repr), f"after {step}"
        for table in ("alone", "t"):
            assert set(db.rows(f"SELECT * FROM {table}")) == expected, f"{table} after {step}"
            assert db.value(f"SELECT count(*) FROM {table}") == len(expected)
        matching = {row for row in expected if row[3] == "v3"}
        assert set(db.rows("SELECT * FROM t WHERE v = 'v3'")) == matching
        assert set(java.lookup("t", v="v3")) == matching
        by_key = db.rows("SELECT * FROM t WHERE id = ? AND part = ?", rows[0][:2])
        assert by_key == [row for row in expected if row[:2] == rows[0][:2]]


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: " ".join(options))
def test_option(db, java_release, options):
    assert_shared_table_follows_java(db, java_release("1.2.0"), options)


def test_descending_sequence_field(db, java_release):
    # Among the rows of one commit, 1.2.0 ignores the sort order.
    options = {"sequence.field": "seq", "sequence.field.sort-order": "descending"}
    assert_shared_table_follows_java(db, java_release("2.1.1"), options)


def test_partitions_with_different_bucket_counts(db, java):
    create(java, {"bucket": 2})
    for part in ("old", "rescaled"):
        java.write("t", [(id, part, 1, "x") for id in range(20)])
    java.alter("t", ("set", "bucket", "5"))
    java.write("t", [(id, "rescaled", 1, "x") for id in range(20)], overwrite={"part": "rescaled"})
    ingest(db, [(id, part, 2, "x") for id in range(20) for part in ("rescaled", "new")])

    for id in range(20):
        found = db.rows("SELECT part, seq FROM t WHERE id = ? ORDER BY part", [id])
        assert found == [("new", 2), ("old", 1), ("rescaled", 2)]
        assert java.lookup("t", id=id, part="rescaled") == [(id, "rescaled", 2, "x")]
