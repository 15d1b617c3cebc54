"""Time travel, incremental reads, hints and tables named by their path."""

import pytest

from harness import refused


@pytest.fixture
def ids(db):
    """A table whose snapshot N added the row N, and a way to read a relation's rows."""
    db.run("CREATE TABLE t (id INT)", *(f"INSERT INTO t VALUES ({n})" for n in (1, 2, 3)))
    db.run("CALL sys.create_tag('default.t', 'two', 2)")
    return lambda relation: sorted(db.query(f"SELECT id FROM {relation}")["id"].to_pylist())


def test_every_spelling_of_a_version(ids, warehouse):
    for relation in [
        "t VERSION AS OF 2",
        "t FOR SYSTEM_VERSION AS OF '2' AS old",
        "t for version as of 'two'",
        "t /*+ OPTIONS('scan.snapshot-id' = '2') */",
        "t x /*+ options('scan.tag-name' = 'two') */",
        "(SELECT /*+ BROADCAST(t), OPTIONS('scan.version' = 'two') */ * FROM t)",
        "`t$audit_log` VERSION AS OF 2",
        f"paimon.`{warehouse}/default.db/t` VERSION AS OF 2",
    ]:
        assert ids(relation) == [1, 2], relation
    assert ids("t EXCEPT SELECT id FROM t VERSION AS OF 1") == [2, 3]


def test_timestamp_as_of(db, ids):
    assert ids("t TIMESTAMP AS OF current_timestamp() + INTERVAL 1 DAY") == [1, 2, 3]
    assert ids("t FOR SYSTEM_TIME AS OF 32503680000") == [1, 2, 3]
    first = db.value("SELECT string(commit_time) FROM t$snapshots WHERE snapshot_id = 1")
    assert ids(f"t TIMESTAMP AS OF '{first}'") == [1]
    db.run("SET TIME ZONE '+01:00'")
    with refused("no snapshot", code="NOT_FOUND"):
        ids(f"t TIMESTAMP AS OF '{first}'")


def test_incremental_reads(db, ids):
    assert ids("paimon_incremental_query('t', 1, 3)") == [2, 3]
    assert ids("t /*+ OPTIONS('incremental-between' = '1,2') */") == [2]
    db.run(
        "CREATE TABLE other AS SELECT 9 AS id",
        "SET spark.paimon.*.default.t.incremental-between = 2,3",
    )
    assert (ids("t"), ids("other")) == ([3], [9])
    db.run("RESET spark.paimon.*.default.t.incremental-between")
    assert ids("t") == [1, 2, 3]


def test_nothing_that_would_change_the_answer_is_ignored(db, ids, tmp_path):
    hint = "/*+ OPTIONS('scan.snapshot-id' = '1') */"
    for relation, cause in [
        ("t VERSION AS OF 9", "snapshots 1 to 3"),
        ("t VERSION AS OF 'tow'", "'two'"),
        ("t TIMESTAMP AS OF 'last week'", "last week"),
        (f"t {hint} VERSION AS OF 2", "only one"),
        ("t /*+ OPTIONS('scan.snapshot_id' = '1') */", "scan.snapshot-id"),
        ("t /*+ OPTIONS(scan.snapshot-id) */", "write the hint"),
        (f"t WHERE {hint} true", "must follow"),
        (f"(SELECT * FROM t) {hint}", "must follow"),
        ("(WITH c AS (SELECT * FROM t) SELECT * FROM c VERSION AS OF 1)", "not a Paimon table"),
        ("`t$snapshots` VERSION AS OF 1", "no versions"),
        ("`t&snapshots`", "t$snapshots"),
        (f"paimon.`{tmp_path.parent}/elsewhere`", "not inside"),
    ]:
        with refused(cause):
            ids(relation)
    with refused("only be read"):
        db.run("INSERT INTO t$audit_log VALUES ('+I', 4)")
