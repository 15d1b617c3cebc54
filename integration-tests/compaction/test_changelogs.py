"""Twin tables get the same changes. Java compacts one and we the other, and Java reads both."""

import random

import pytest

COLUMNS = "id INT, v INT, s STRING"
SUM = {"merge-engine": "aggregation", "fields.v.aggregate-function": "sum"}
LOOKUP = {"changelog-producer": "lookup"}
FULL = {"changelog-producer": "full-compaction"}
VECTORS = {"deletion-vectors.enabled": "true"}
DISTINCT = {"changelog-producer.row-deduplicate": "true"}
TABLES = {
    "lookup": LOOKUP,
    "lookup-sum": {**LOOKUP, **SUM},
    "lookup-first-row": {**LOOKUP, "merge-engine": "first-row"},
    "lookup-sequence": {**LOOKUP, "sequence.field": "v"},
    "lookup-distinct": {**LOOKUP, **DISTINCT},
    "lookup-ignored-field": {
        **LOOKUP,
        **DISTINCT,
        "changelog-producer.row-deduplicate-ignore-fields": "s",
    },
    "lookup-vectors": {**LOOKUP, **VECTORS, "merge-engine": "partial-update"},
    "vectors": VECTORS,
    "vectors-64": {**VECTORS, "deletion-vectors.bitmap64": "true"},
    "vectors-sum": {**VECTORS, **SUM},
    "vectors-sequence": {**VECTORS, "sequence.field": "v"},
    "forced-lookup": {"force-lookup": "true", **SUM},
    "full": FULL,
    "full-sum-distinct": {**FULL, **SUM, **DISTINCT},
}


def changelog(java, table, after):
    latest = max(row["snapshot_id"] for row in java.records(f"{table}$snapshots"))
    span = {
        "incremental-between": f"{after},{latest}",
        "incremental-between-scan-mode": "changelog",
    }
    rows = java.read(f"{table}$audit_log", options=span) if latest > after else []
    return sorted(rows, key=lambda row: row[1]), latest


def random_rows(rng, most):
    keys = rng.sample(range(300), rng.randint(1, most))
    return [(key, rng.randrange(3), rng.choice(["a", "b", None])) for key in keys]


class Twins:
    def __init__(self, db, java, options):
        self.db, self.java, self.seen = db, java, {"ours": 0, "theirs": 0}
        self.logs = "changelog-producer" in options
        for table in self.seen:
            java.create(table, COLUMNS, primary_key=["id"], options={"bucket": 2, **options})

    def insert(self, rows):
        values = ", ".join(["(?, ?, ?)"] * len(rows))
        self.db.rows(f"INSERT INTO ours VALUES {values}", [cell for row in rows for cell in row])

    def compare(self):
        expected = sorted(self.java.read("theirs"))
        assert sorted(self.java.read("ours")) == expected
        assert self.db.rows("SELECT * FROM ours ORDER BY id") == expected
        logs = {}
        for table, after in self.seen.items():
            logs[table], self.seen[table] = changelog(self.java, table, after)
        assert logs["ours"] == logs["theirs"]
        return logs["ours"]


@pytest.mark.parametrize("name", TABLES)
def test_each_write_shows_at_once_and_logs_as_in_java(db, paimon, name):
    twins, rng, logged = Twins(db, paimon, TABLES[name]), random.Random(name), 0
    for step in range(9):
        rows = random_rows(rng, 200 if step == 0 else 30)
        paimon.write("theirs", rows)
        by_java = step % 4 == 3
        paimon.write("ours", rows) if by_java else twins.insert(rows)
        if name.startswith("full"):
            for table in ["theirs", "ours"] if by_java else ["theirs"]:
                paimon.compact(table)
        logged += len(twins.compare())
    assert bool(logged) == twins.logs


@pytest.mark.parametrize("name", ["lookup", "lookup-sum", "vectors-sequence", "full", "vectors-64"])
def test_pending_changes_and_deletes_are_compacted_as_in_java(db, paimon, name):
    twins, rng = Twins(db, paimon, {**TABLES[name], "write-only": "true"}), random.Random(name)
    for _ in range(4):
        for _ in range(3):
            rows = random_rows(rng, 150)
            kinds = [rng.choice(["+I", "+I", "+U", "-D"]) for _ in rows]
            for table in twins.seen:
                paimon.write(table, rows, kinds)
        paimon.compact("theirs")
        db.run("CALL sys.compact('ours')")
        twins.compare()


def test_rows_stay_hidden_under_write_only(db):
    db.run(
        "CREATE TABLE t (id INT, v INT) TBLPROPERTIES ('primary-key' = 'id', 'bucket' = '1',"
        " 'deletion-vectors.enabled' = 'true', 'write-only' = 'true')",
        "INSERT INTO t VALUES (1, 1)",
    )
    assert db.rows("SELECT * FROM t") == []
    db.run("CALL sys.compact('t', compact_strategy => 'minor')")
    assert db.rows("SELECT * FROM t") == [(1, 1)]


def test_an_update_first_brings_out_rows_that_were_left_hidden(db, paimon):
    Twins(db, paimon, {**VECTORS, "write-only": "true"})
    db.run("INSERT INTO ours VALUES (1, 1, 'a')")
    db.run("ALTER TABLE ours UNSET TBLPROPERTIES ('write-only')", "UPDATE ours SET v = v + 1")
    assert paimon.read("ours") == [(1, 2, "a")]


@pytest.mark.parametrize("options", [LOOKUP, FULL], ids=["lookup", "full"])
def test_an_overwrite_leaves_no_changelog(db, paimon, options):
    Twins(db, paimon, options)
    db.run("INSERT INTO ours VALUES (1, 1, 'a')")
    _, seen = changelog(paimon, "ours", 0)
    db.run("INSERT OVERWRITE ours VALUES (1, 2, 'b'), (2, 2, 'b')")
    db.run("INSERT INTO ours VALUES (2, 3, 'c')")
    assert changelog(paimon, "ours", seen)[0] == [("-U", 2, 2, "b"), ("+U", 2, 3, "c")]


def test_full_compaction_comes_after_its_number_of_commits(db, paimon):
    Twins(db, paimon, {**FULL, "full-compaction.delta-commits": 3})
    optimized = []
    for key in range(7):
        db.run(f"INSERT INTO ours VALUES ({key}, 0, 'a')")
        optimized.append(len(paimon.read("ours$ro")))
    assert optimized == [0, 0, 3, 3, 3, 6, 6]
    assert [row[:2] for row in changelog(paimon, "ours", 0)[0]] == [("+I", key) for key in range(6)]


@pytest.mark.parametrize(
    ("before", "change"),
    [
        ({}, VECTORS),
        (SUM, VECTORS),
        (SUM, LOOKUP),
        ({**SUM, **LOOKUP}, {"changelog-producer": "none"}),
    ],
)
def test_switching_lookups_keeps_the_rows(db, paimon, before, change):
    Twins(db, paimon, {**before, "compaction.force-up-level-0": bool(before)})
    for count in (2000, 1):
        db.run(f"INSERT INTO ours SELECT id, 1, md5(CAST(id AS STRING)) FROM range({count})")
    rows = db.rows("SELECT * FROM ours ORDER BY id")
    [(key, value)] = change.items()
    db.run(f"ALTER TABLE ours SET TBLPROPERTIES ('{key}' = '{value}')")
    assert sorted(paimon.read("ours")) == db.rows("SELECT * FROM ours ORDER BY id") == rows
    db.run("INSERT INTO ours VALUES (0, 5, 'new')")
    assert paimon.lookup("ours", id=0) == [(0, 7 if before else 5, "new")]
