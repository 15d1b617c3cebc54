"""Random statements do the same inside a transaction as outside one, on every kind of table."""

import os
import random

import pytest
from adbc_driver_manager import Error

KEY = "'primary-key' = 'p,id'"
SUM = "'merge-engine' = 'aggregation', 'fields.n.aggregate-function' = 'sum'"
VECTORS = "'deletion-vectors.enabled' = 'true'"
KINDS = {
    "append": "'bucket' = '-1'",
    "append with buckets": "'bucket' = '2', 'bucket-key' = 'id'",
    "append with vectors": VECTORS,
    "fixed buckets": f"{KEY}, 'bucket' = '2', 'changelog-producer' = 'input'",
    "dynamic buckets": f"{KEY}, 'dynamic-bucket.target-row-num' = '3'",
    "large writes": f"{KEY}, 'write-buffer-size' = '1 kb'",
    "keys that move": "'primary-key' = 'id'",
    "vectors": f"{KEY}, 'bucket' = '1', {VECTORS}",
    "lookup changelog": f"{KEY}, 'bucket' = '1', 'changelog-producer' = 'lookup'",
    "first row": f"{KEY}, 'bucket' = '1', 'merge-engine' = 'first-row'",
    "partial update": f"{KEY}, 'merge-engine' = 'partial-update'",
    "aggregation": f"{KEY}, 'bucket' = '2', {SUM}",
    "aggregation with vectors": f"{KEY}, 'bucket' = '1', {SUM}, {VECTORS}",
}
SEEDS = range(int(os.environ.get("TRANSACTION_SEEDS", "1")))


def statement(rng, first_id, partitions):
    """Touches only the ten keys from `first_id`, so that two sessions never meet on a row."""
    keys = rng.sample(range(first_id, first_id + 10), 3)
    rows = ", ".join(f"({rng.choice(partitions)}, {key}, {rng.randrange(100)})" for key in keys)
    mine = f"id BETWEEN {first_id} AND {first_id + 9}"
    return rng.choice(
        [
            f"INSERT INTO {{0}} VALUES {rows}",
            f"INSERT INTO {{0}} VALUES {rows}",
            f"UPDATE {{0}} SET n = n + 1 WHERE {mine} AND n % 2 = 0",
            f"UPDATE {{0}} SET n = n * 2 WHERE id = {keys[0]}",
            f"DELETE FROM {{0}} WHERE id IN ({keys[0]}, {keys[1]})",
            f"MERGE INTO {{0}} t USING (SELECT * FROM VALUES {rows} AS v(p, id, n)) s "
            "ON t.id = s.id WHEN MATCHED THEN UPDATE SET n = s.n WHEN NOT MATCHED THEN INSERT *",
        ]
    )


def private_statement(rng):
    """Replaces partition 2, which no other session writes."""
    return rng.choice(
        [
            "INSERT OVERWRITE {0} PARTITION (p = 2) VALUES (20, 1), (21, 2)",
            "INSERT OVERWRITE {0} PARTITION (p = 2) SELECT id, n + 1 FROM {0} WHERE p = 2",
            "DELETE FROM {0} WHERE p = 2",
            "TRUNCATE TABLE {0} PARTITION (p = 2)",
        ]
    )


def outcome(client, sql):
    try:
        return client.value(sql)
    except Error as error:
        assert error.status_code.name in ("INVALID_ARGUMENT", "NOT_IMPLEMENTED"), error
        return error.status_code.name


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_transaction_equals_its_statements(db, other, java_release, kind, seed):
    rng = random.Random(f"{kind}{seed}")
    rows = ", ".join(f"({key % 3}, {key}, {key})" for key in range(10))
    for table in ("t", "model"):
        db.run(
            f"CREATE TABLE {table} (p INT, id INT, n INT) PARTITIONED BY (p) "
            f"TBLPROPERTIES ({KINDS[kind]})",
            f"INSERT INTO {table} VALUES {rows}, (0, 10, 0), (1, 11, 0)",
        )

    def read(client, table, where="true"):
        return client.rows(f"SELECT * FROM {table} WHERE {where} ORDER BY p, id, n")

    before = read(db, "t", "id < 10")
    db.run("BEGIN")
    for _ in range(12):
        sql = private_statement(rng) if rng.random() < 0.2 else statement(rng, 0, [0, 1, 2])
        assert outcome(db, sql.format("t")) == outcome(other, sql.format("model")), sql
        event = rng.random()
        if event < 0.3:
            sql = statement(rng, 10, [0, 1])
            assert outcome(other, sql.format("t")) == outcome(other, sql.format("model")), sql
        elif event < 0.45:
            other.run("CALL sys.compact(table => 't')")
        elif event < 0.6:
            db.run("SAVEPOINT s", "INSERT OVERWRITE t SELECT * FROM t WHERE id > 5")
            db.run("ROLLBACK TO s", "RELEASE s")
        if rng.random() < 0.4:
            assert read(db, "t") == read(other, "model"), sql
    assert read(other, "t", "id < 10") == before
    db.run("COMMIT")
    assert read(other, "t") == read(other, "model") == sorted(java_release("1.2.0").read("t"))
    # A key that the index has lost, or a sequence number too high, would show now.
    other.run(f"INSERT INTO t VALUES {rows}", f"INSERT INTO model VALUES {rows}")
    assert read(other, "t") == read(other, "model")


def test_the_changelog_has_each_row_once_and_none_that_was_undone(db):
    db.run(
        "CREATE TABLE t (id INT, n INT) "
        "TBLPROPERTIES ('primary-key' = 'id', 'changelog-producer' = 'input')",
        "INSERT INTO t VALUES (0, 0)",
        "BEGIN",
        "INSERT INTO t VALUES (1, 1), (2, 2)",
        "SAVEPOINT s",
        "INSERT INTO t VALUES (3, 3)",
        "SELECT * FROM t",
        "ROLLBACK TO SAVEPOINT s",
        "DELETE FROM t WHERE id = 1",
        "COMMIT",
    )
    changes = db.rows("SELECT * FROM paimon_incremental_query('`t$audit_log`', 1, 2)")
    assert sorted(changes) == [("+I", 1, 1), ("+I", 2, 2), ("-D", 1, 1)]


def test_rows_that_await_their_lookup_appear_with_the_rest_of_their_transaction(db, other):
    db.run(
        f"CREATE TABLE v (id INT, n INT) TBLPROPERTIES ('primary-key' = 'id', {VECTORS}, "
        "'write-only' = 'true')",
        "CREATE TABLE log (n INT)",
        "BEGIN",
        "INSERT INTO v VALUES (1, 1)",
        "INSERT INTO log VALUES (1)",
        "COMMIT",
    )
    assert other.rows("SELECT * FROM v, log") == [(1, 1, 1)]
