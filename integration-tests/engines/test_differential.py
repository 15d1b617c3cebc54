"""Twin tables get the same changes: one from Java alone, one from Java and the server in turn.

`PAIMON_TEST_SEEDS=100..500` runs other seeds.
"""

import os
import random

import pyarrow as pa
import pytest

SEEDS = range(*map(int, os.environ.get("PAIMON_TEST_SEEDS", "0..12").split("..")))
STEPS = 7
COLUMNS = "part INT, id INT, ver INT, n BIGINT, s STRING, op STRING"
SCHEMA = pa.schema(
    [(name, pa.int32()) for name in ["part", "id", "ver"]]
    + [("n", pa.int64()), ("s", pa.string()), ("op", pa.string())]
)
PARTIAL = {"merge-engine": "partial-update"}
AGGREGATE = {"merge-engine": "aggregation", "fields.n.aggregate-function": "sum"}
# Each engine with the retractions that it takes.
ENGINES = [
    ({}, ["-D", "-U"]),
    ({"sequence.field": "ver"}, ["-D"]),
    ({"ignore-delete": "true"}, ["-D", "-U"]),
    ({"merge-engine": "first-row", "ignore-delete": "true"}, ["-D"]),
    (PARTIAL, []),
    ({**PARTIAL, "partial-update.remove-record-on-delete": "true"}, ["-D"]),
    ({**PARTIAL, "fields.ver.sequence-group": "n,s", "fields.n.aggregate-function": "sum"}, []),
    (AGGREGATE, ["-U"]),
    (
        {
            **AGGREGATE,
            "fields.ver.aggregate-function": "max",
            "fields.s.aggregate-function": "listagg",
        },
        [],
    ),
]


class History:
    def __init__(self, seed, db, java):
        self.rng, self.db, self.java = random.Random(seed), db, java
        engine, self.retractions = ENGINES[seed % len(ENGINES)]
        first_row = engine.get("merge-engine") == "first-row"
        producers = [
            "none",
            "lookup",
            *([] if first_row else ["input", "input", "full-compaction"]),
        ]
        producer = self.rng.choice(producers)
        vectors = not first_row and producer != "full-compaction" and self.rng.random() < 0.3
        lookup = first_row or vectors or producer == "lookup"
        if lookup and "sequence.field" in engine:
            # Whether a tombstone outlives a compaction depends on levels, which can differ.
            self.retractions = []
        # A lookup compaction empties a group without a sequence in any file that it rewrites,
        # and which those are depends on file sizes.
        self.needs_version = lookup and "fields.ver.sequence-group" in engine
        # Java hides level 0 of these tables even from incremental reads, which then find nothing.
        self.java_reads_changes = producer not in ("none", "input") or not (first_row or vectors)
        self.options = {
            **engine,
            **self.rng.choice(
                [{"bucket": 1}, {"bucket": 3}, {"dynamic-bucket.target-row-num": 12}]
            ),
            "rowkind.field": "op",
            "changelog-producer": producer,
            "deletion-vectors.enabled": vectors,
            "file.format": self.rng.choice(["parquet", "parquet", "orc", "avro"]),
            # Otherwise each twin would compact when it saw fit, and retractions make that show.
            "write-only": not lookup,
        }
        self.parts = self.rng.choice([[], ["part"]])
        self.seen = {"mixed": 0, "theirs": 0}
        for table in self.seen:
            java.create(table, COLUMNS, [*self.parts, "id"], self.parts, self.options)
        self.rows = []

    def changes(self):
        rng, rows = self.rng, []
        for _ in range(rng.choice([1, 8, 60])):
            values = [rng.choice([None, *choices]) for choices in (range(4), range(-5, 50), "abc")]
            if self.needs_version and values[0] is None:
                values[0] = 0
            key, kind = (rng.randrange(2), rng.randrange(40)), rng.choice(["+I", "+U"])
            if self.retractions and self.rows and rng.random() < 0.25:
                key, kind = rng.choice(self.rows)[:2], rng.choice(self.retractions)
            rows.append((key[0] or 0, key[1], *values, kind))
        return rows

    def step(self):
        ours = self.rng.random() < 0.7
        if self.rows and self.rng.random() < 0.25:
            self.java.compact("theirs")
            self.db.run("CALL sys.compact('mixed')") if ours else self.java.compact("mixed")
            return
        rows = self.changes()
        self.java.write("theirs", rows)
        if ours:
            columns = [list(column) for column in zip(*rows, strict=True)]
            self.db.ingest("mixed", pa.table(columns, schema=SCHEMA))
        else:
            self.java.write("mixed", rows)

    def by_key(self, rows, first=0):
        """The versions of a key keep their order."""
        return sorted(rows, key=lambda row: (row[first + 1], row[first] if self.parts else 0))

    def changelogs(self, table):
        """What the last step logged, as Java and as the server read it."""
        after = self.seen[table]
        snapshots = self.java.records(f"{table}$snapshots")
        self.seen[table] = latest = max((row["snapshot_id"] for row in snapshots), default=0)
        if latest == after:
            return [], []
        theirs = self.java.read(
            f"{table}$audit_log", options={"incremental-between": f"{after},{latest}"}
        )
        ours = self.db.rows(
            f"SELECT * FROM paimon_incremental_query('`{table}$audit_log`', {after}, {latest})"
        )
        return self.by_key(theirs, 1), ours

    def compare(self):
        self.rows = self.by_key(self.java.read("theirs"))
        assert self.by_key(self.java.read("mixed")) == self.rows
        for table in self.seen:
            assert self.by_key(self.db.rows(f"SELECT * FROM {table}")) == self.rows, table
        (logged, read_by_us), (expected, _) = self.changelogs("mixed"), self.changelogs("theirs")
        assert logged == expected
        if self.java_reads_changes:
            assert sorted(read_by_us, key=repr) == sorted(expected, key=repr)


@pytest.mark.parametrize("seed", SEEDS)
def test_rows_and_changelogs_equal_those_of_java(db, java_release, seed):
    history = History(seed, db, java_release("1.2.0"))
    print(history.options, history.parts)
    for step in range(STEPS):
        print("step", step)
        history.step()
        history.compare()
    assert history.rows
