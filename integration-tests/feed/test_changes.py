"""`paimon_changes` over snapshots that exist: replaying it rebuilds the table."""

from collections import Counter

import pytest

from harness import refused

KEYED = {"primary-key": "p,id", "bucket": "2"}
SUM = {"merge-engine": "aggregation", "fields.v.aggregate-function": "sum"}
VECTORS = {"deletion-vectors.enabled": "true"}
KINDS = {
    "append": {},
    "append-vectors": VECTORS,
    "keyed": KEYED,
    "keyed-vectors": {**KEYED, **VECTORS},
    "cross-partition": {"primary-key": "id"},
    "sequence": {**KEYED, "sequence.field": "v"},
    "sum": {**KEYED, **SUM},
    "sum-vectors": {**KEYED, **SUM, **VECTORS},
    "first-row": {**KEYED, "merge-engine": "first-row"},
    "input": {**KEYED, "changelog-producer": "input"},
    "lookup": {**KEYED, "changelog-producer": "lookup"},
    "lookup-vectors": {**KEYED, **VECTORS, "changelog-producer": "lookup"},
    "full-compaction": {**KEYED, "changelog-producer": "full-compaction"},
}
# Their feeds say what a key's row is now, and not what it was.
UPSERTS = {"keyed", "keyed-vectors", "input"}
WRITES = [
    "INSERT INTO t VALUES ('a', 1, 5), ('a', 2, 5), ('a', 2, 5), ('b', 3, NULL), ('c', 4, 1)",
    "INSERT INTO t VALUES ('a', 1, 2), ('b', 2, 9), ('b', 5, 1)",
    "UPDATE t SET v = 7 WHERE id = 5",
    "CALL sys.compact('t')",
    "DELETE FROM t WHERE id = 1",
    "INSERT OVERWRITE t PARTITION (p = 'b') VALUES (3, NULL), (5, 8), (6, 1)",
    "DELETE FROM t WHERE p = 'c'",
    "ANALYZE TABLE t COMPUTE STATISTICS",
    "INSERT INTO t VALUES ('b', 6, 3)",
]
EXPIRE = "CALL sys.expire_snapshots('t', retain_max => 1, retain_min => 1)"


def create(db, options):
    properties = ", ".join(f"'{k}' = '{v}'" for k, v in {"owner": "tests", **options}.items())
    db.run(
        f"CREATE TABLE t (p STRING, id INT, v INT) PARTITIONED BY (p) TBLPROPERTIES ({properties})"
    )


def replay(db, arguments, upserts=False):
    rows = Counter()
    for kind, *row in db.rows(f"SELECT _row_kind, p, id, v FROM paimon_changes('t', {arguments})"):
        if upserts:
            rows = Counter(other for other in rows if list(other[:2]) != row[:2])
            rows[tuple(row)] = int(kind in ("+I", "+U"))
        else:
            rows[tuple(row)] += 1 if kind in ("+I", "+U") else -1
            assert rows[tuple(row)] >= 0, f"{row} is retracted and was never added"
        rows = +rows
    return rows


def latest(db):
    return db.value("SELECT max(snapshot_id) FROM `t$snapshots`")


@pytest.mark.parametrize("kind", KINDS)
def test_replaying_from_any_snapshot_gives_the_table(db, kind):
    create(db, KINDS[kind])
    for write in WRITES:
        if kind == "first-row" and write.startswith("UPDATE"):
            continue
        db.run(write)
        rows = Counter(db.rows("SELECT * FROM t"))
        assert replay(db, "0", kind in UPSERTS) == rows, write
    for start in range(1, latest(db) + 1):
        assert replay(db, f"{start}, full => true", kind in UPSERTS) == rows, start


def test_postponed_rows_come_when_they_get_buckets(db):
    create(db, {**KEYED, "bucket": "-2"})
    db.run(WRITES[0])
    assert not replay(db, "0")
    db.run("CALL sys.compact('t')", WRITES[1], "CALL sys.compact('t')")
    assert replay(db, "0") == Counter(db.rows("SELECT * FROM t"))


def test_a_change_of_producer_loses_no_waiting_row(db):
    create(db, {**KINDS["full-compaction"], "write-only": "true"})
    db.run(WRITES[0], "ALTER TABLE t UNSET TBLPROPERTIES ('changelog-producer')", WRITES[1])
    assert replay(db, "0", upserts=True) == Counter(db.rows("SELECT * FROM t"))


@pytest.mark.parametrize("kind", ["keyed", "lookup", "full-compaction", "keyed-vectors"])
def test_what_java_wrote(db, java, kind):
    create(db, KINDS[kind])
    java.write("t", [("a", 1, 1), ("a", 2, 1), ("b", 3, 1)])
    java.write("t", [("a", 1, 2), ("a", 2, 1)], kinds=["+U", "-D"])
    java.write("t", [("b", 4, 1)], overwrite={"p": "b"})
    java.compact("t")
    assert replay(db, "0", upserts=True) == Counter(java.read("t"))


def test_an_overwrite_is_its_difference(db):
    db.run(
        "CREATE TABLE t (id INT, m MAP<INT, INT>) TBLPROPERTIES ('primary-key' = 'id')",
        "INSERT INTO t VALUES (1, map(1, 1)), (2, map(2, 2)), (3, NULL)",
        "INSERT OVERWRITE t VALUES (2, map(2, 0)), (3, NULL), (4, NULL)",
    )
    changes = db.rows("SELECT _row_kind, id, m FROM paimon_changes('t', 1)")
    assert sorted(changes[:2]) == [("-D", 1, [(1, 1)]), ("-U", 2, [(2, 2)])]
    assert sorted(changes[2:]) == [("+I", 4, None), ("+U", 2, [(2, 0)])]
    assert len(db.rows("SELECT * FROM paimon_changes('t', 0, 1)")) == 3


def test_starts_and_ends(db, table):
    def read(arguments, parameters=None):
        sql = f"SELECT _snapshot_id, v FROM paimon_changes({arguments})"
        return db.rows(sql, parameters)

    db.run(
        "ALTER TABLE t CREATE TAG one AS OF VERSION 1", "CALL sys.create_branch('t', 'b', 'one')"
    )
    assert db.query("SELECT * FROM paimon_changes('t')").to_pylist() == [
        {"_row_kind": "+I", "_snapshot_id": 3, "_is_last": True, "id": 1, "v": 3}
    ]
    assert read("'t', 0") == read("'t', after_time => '2001-01-01'") == [(1, 1), (2, 2), (3, 3)]
    assert read("'t', 'one', 2") == read("'t', UNTIL => ?, after => ?", (2, 1)) == [(2, 2)]
    assert read("table => 'default.t', after => 2, full => true") == [(2, 2), (3, 3)]
    assert read("'t', full => false") == read("'t', after_time => now()") == read("'t', 3") == []
    assert read("'`t$branch_b`'") == [(1, 1)]


def test_filters_projection_and_the_last_row(db):
    db.run("CREATE TABLE t (id BIGINT)", *["INSERT INTO t SELECT id FROM range(20000)"] * 2)
    feed = "paimon_changes('t', 0)"
    assert db.value(f"SELECT count(*) FROM {feed}") == 40000
    assert db.rows(f"SELECT _snapshot_id, id FROM {feed} WHERE _is_last") == [
        (1, 19999),
        (2, 19999),
    ]
    assert db.rows(f"SELECT id + 1, _is_last FROM {feed} WHERE id < 2 AND _snapshot_id = 2") == [
        (1, False),
        (2, True),
    ]
    assert db.rows(f"SELECT id FROM {feed} WHERE _row_kind = '-D'") == []
    assert [row[0] for row in db.rows(f"SELECT id * 1 FROM {feed}")] == [*range(20000)] * 2


def test_older_rows_are_read_under_todays_columns(db, table):
    db.run("ALTER TABLE t RENAME COLUMN v TO w", "ALTER TABLE t ADD COLUMN x INT")
    assert db.rows("SELECT w, x FROM paimon_changes('t', 2)") == [(3, None)]


def test_a_start_that_has_expired_is_an_error(db, table):
    db.run(EXPIRE)
    assert db.rows("SELECT v FROM paimon_changes('t', 2)") == [(3,)]
    for arguments in ["0", "1", "2, full => true", "after_time => '2001-01-01'"]:
        with refused("snapshot", code="NOT_FOUND"):
            db.rows(f"SELECT * FROM paimon_changes('t', {arguments})")
    db.run("INSERT OVERWRITE t VALUES (2, 2)", EXPIRE)
    with refused("difference", "expired", code="NOT_FOUND"):
        db.rows("SELECT * FROM paimon_changes('t', 3)")


@pytest.mark.parametrize("kind", ["keyed", "lookup"])
def test_changelogs_serve_after_their_snapshots_expire(db, kind):
    create(db, {**KINDS[kind], "changelog.time-retained": "1 d"})
    db.run(*WRITES[:5])
    before = db.rows("SELECT * FROM paimon_changes('t', 0)")
    assert db.value(EXPIRE) > 3
    assert db.rows("SELECT * FROM paimon_changes('t', 0)") == before


def test_bad_queries_name_their_fault(db, table):
    endless = "paimon_changes('t', follow => true)"
    db.run("CREATE TABLE clash (_snapshot_id INT)")
    for sql, cause in [
        ("SELECT * FROM paimon_changes()", "name of a table"),
        ("SELECT * FROM paimon_changes('nope')", "nope"),
        ("SELECT * FROM paimon_changes('clash')", "_snapshot_id"),
        ("SELECT * FROM paimon_changes('`t$files`')", "$files"),
        ("SELECT * FROM paimon_changes('t', 9)", "snapshots 1 to 3"),
        ("SELECT * FROM paimon_changes('t', -1)", "no version"),
        ("SELECT * FROM paimon_changes('t', 1, 9)", "snapshots 1 to 3"),
        ("SELECT * FROM paimon_changes('t', 2, 1)", "before its start"),
        ("SELECT * FROM paimon_changes('t', NULL)", "NULL"),
        ("SELECT * FROM paimon_changes('t', folow => true)", "folow"),
        ("SELECT * FROM paimon_changes('t', 1, after => 1)", "twice"),
        ("SELECT * FROM paimon_changes('t', 1, after_time => now())", "not both"),
        ("SELECT * FROM paimon_changes('t', consumer => '../x')", "consumer"),
        (f"SELECT count(*) FROM {endless}", "no end"),
        (f"SELECT * FROM {endless} ORDER BY id", "no end"),
        (f"SELECT * FROM t WHERE id IN (SELECT id FROM {endless})", "no end"),
        (f"INSERT INTO t SELECT id, v FROM {endless}", "follow"),
        (f"CREATE TABLE u AS SELECT id FROM {endless}", "follow"),
        (f"EXPLAIN ANALYZE SELECT * FROM {endless}", "follow"),
    ]:
        with refused(cause):
            db.run(sql)
