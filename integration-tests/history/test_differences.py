"""Incremental reads that compare two versions."""

import random
from collections import Counter

import pytest

DIFF = "/*+ OPTIONS('incremental-between' = '{},{}', 'incremental-between-scan-mode' = 'diff') */"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"deletion-vectors.enabled": True},
        {"merge-engine": "partial-update", "ignore-delete": True},
    ],
    ids=["deduplicate", "vectors", "partial-update"],
)
def test_between_tags_lead_from_one_state_to_the_other(db, java_release, options):
    java, rng = java_release("1.2.0"), random.Random(7)
    java.create("t", "p INT, id INT, v INT", ["p", "id"], ["p"], {"bucket": 2, **options})
    for tag in "abc":
        keys = rng.sample(range(30), 12)
        changes = [(key % 3, key, rng.choice([None, 1, 2])) for key in keys]
        java.write("t", changes, [rng.choice(["+I", "+I", "-D"]) for _ in keys])
        if tag == "b":
            java.compact("t")
        db.run(f"ALTER TABLE t CREATE TAG {tag}")
    for start, end in ["ab", "bc", "ac"]:
        # Java's own difference also reports some rows that were written again unchanged.
        old, new = (set(java.read("t", options={"scan.tag-name": tag})) for tag in (start, end))
        query = f"SELECT * FROM paimon_incremental_query(?, '{start}', '{end}')"
        assert new - old
        assert Counter(db.rows(query.replace("?", "'t'"))) == Counter(new - old), (start, end)
        replayed = {row[:2]: row for row in old}
        for kind, *row in db.rows(query.replace("?", "'`t$audit_log`'")):
            replayed[tuple(row[:2])] = tuple(row) if kind[0] == "+" else None
        assert set(replayed.values()) - {None} == new, (start, end)


@pytest.mark.parametrize("key", ["", "TBLPROPERTIES ('primary-key' = 'id', 'bucket' = '1')"])
def test_nested_values_and_nan_equal_themselves(db, key):
    def row(n, text):
        return f"({n}, double('NaN'), array('a', NULL), map('k', '{text}'), named_struct('f', 1))"

    db.run(
        "CREATE TABLE t (id INT, x DOUBLE, a ARRAY<STRING>, m MAP<STRING,STRING>, s STRUCT<f:INT>) "
        + key,
        f"INSERT INTO t VALUES {row(1, 'same')}, {row(2, 'old')}",
        f"INSERT OVERWRITE t VALUES {row(1, 'same')}, {row(2, 'new')}",
    )
    assert db.rows(f"SELECT id, m['k'] FROM t {DIFF.format(1, 2)}") == [(2, "new")]


def test_an_append_table_counts_equal_rows(db):
    db.run(
        "CREATE TABLE t (n INT) TBLPROPERTIES ('write-only' = 'true')",
        "INSERT INTO t VALUES (1), (2), (2), (NULL)",
        "INSERT INTO t VALUES (1)",
        "INSERT OVERWRITE t VALUES (1), (1), (1), (2), (NULL), (3)",
    )
    assert db.rows(f"SELECT * FROM t {DIFF.format(1, 2)}") == [(1,)]
    changes = db.rows(f"SELECT * FROM `t$audit_log` {DIFF.format(2, 3)}")
    assert sorted(changes) == [("+I", 1), ("+I", 3), ("-D", 2)]
    assert db.value(f"SELECT count(*) FROM t {DIFF.format(1, 3)} WHERE n = 1") == 2
    assert db.rows(f"SELECT * FROM `t$binlog` {DIFF.format(1, 2)}") == [("+I", [1])]


@pytest.mark.parametrize("producer", ["none", "lookup"])
def test_an_incremental_binlog_pairs_the_rows_of_updates(db, java_release, producer):
    db.run(
        "CREATE TABLE t (id INT, v INT) TBLPROPERTIES"
        f" ('primary-key' = 'id', 'bucket' = '1', 'changelog-producer' = '{producer}')",
        "INSERT INTO t SELECT id, 0 FROM range(1, 5000)",
        # The one insertion makes a batch end between the two rows of an update.
        "INSERT INTO t SELECT id, 1 FROM range(5000)",
        "DELETE FROM t WHERE id = 7",
    )
    end = db.value("SELECT max(snapshot_id) FROM `t$snapshots`")
    ours = sorted(db.rows(f"SELECT * FROM paimon_incremental_query('`t$binlog`', 1, {end})"))
    between = {"incremental-between": f"1,{end}"}
    assert ours == sorted(java_release("1.2.0").read("t$binlog", options=between))
    assert (("+U", [9, 9], [0, 1]) in ours) == (producer == "lookup")


def test_an_incremental_read_of_ro_shows_what_compactions_changed(db, rows):
    db.run("CALL sys.compact('t')", "INSERT INTO t VALUES (1, 5)", "CALL sys.compact('t')")
    db.run("INSERT INTO t VALUES (2, 7)")
    assert rows("paimon_incremental_query('`t$ro`', 4, 5)") == []
    assert rows("paimon_incremental_query('`t$ro`', 4, 7)") == [(1, 5)]
