"""UPDATE, DELETE and MERGE do what they say on every kind of table, or are refused."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Client, refused

KEY = "'primary-key' = 'p,id', 'bucket' = '2'"
VECTORS = "'deletion-vectors.enabled' = 'true'"
SUM = "'merge-engine' = 'aggregation', 'fields.v.aggregate-function' = 'sum'"
TABLES = {
    "append": "'bucket' = '-1'",
    "append-bucketed": "'bucket' = '2', 'bucket-key' = 'id'",
    "append-vectors": VECTORS,
    "deduplicate": KEY,
    "dynamic": "'primary-key' = 'p,id', 'dynamic-bucket.target-row-num' = '5'",
    "vectors": f"{KEY}, {VECTORS}",
    "sequence": f"{KEY}, 'sequence.field' = 'v'",
    "ignore-delete": f"{KEY}, 'ignore-delete' = 'true'",
    "rowkind": f"{KEY}, 'rowkind.field' = 'op'",
    "partial-update": f"{KEY}, 'merge-engine' = 'partial-update'",
    "aggregation": f"{KEY}, {SUM}",
    "aggregation-vectors": f"{KEY}, {SUM}, {VECTORS}",
}


def create(db, options):
    columns = "id INT, v INT, op STRING, p INT"
    db.run(f"CREATE TABLE t ({columns}) PARTITIONED BY (p) TBLPROPERTIES ({options})")


@pytest.mark.parametrize("kind", TABLES)
def test_random_changes_agree_with_a_plain_map_and_with_java(db, java_release, kind):
    create(db, TABLES[kind])
    rng, model, next_id = random.Random(kind), {}, 0
    for _ in range(20):
        # Keys are never reused, so that inserts mean the same under every merge engine.
        new = {i: rng.randrange(10) for i in range(next_id, next_id + 4)}
        next_id += 4
        old = {i: rng.randrange(10) for i in rng.sample(sorted(model), min(3, len(model)))}
        rows = ", ".join(f"({i}, {v}, '+I', {i % 3})" for i, v in (new | old).items())
        n = rng.randrange(10)
        matching = [i for i, v in model.items() if v == n]
        match rng.randrange(7):
            case 0:
                sql, changed = f"DELETE FROM t WHERE v = {n}", dict.fromkeys(matching, "gone")
            case 1:
                sql = f"UPDATE t SET v = v - 3 WHERE v > {n}"
                changed = {i: v - 3 for i, v in model.items() if v is not None and v > n}
            case 2:
                sql, changed = f"UPDATE t SET v = NULL WHERE v = {n}", dict.fromkeys(matching)
            case 3:
                sql = f"DELETE FROM t WHERE p = {n % 3}"
                changed = {i: "gone" for i in model if i % 3 == n % 3}
            case _:
                sql = f"""MERGE INTO t USING (VALUES {rows}) s (id, v, op, p) ON t.id = s.id
                    WHEN MATCHED AND s.v < 3 THEN DELETE
                    WHEN MATCHED AND s.v < 8 THEN UPDATE SET *
                    WHEN NOT MATCHED THEN INSERT *
                    WHEN NOT MATCHED BY SOURCE AND t.v = {n} THEN UPDATE SET v = -1"""
                changed = {i: -1 for i in matching if i not in old} | new
                changed |= {i: "gone" if v < 3 else v for i, v in old.items() if v < 8}
        assert db.value(sql) == len(changed), sql
        model = {i: v for i, v in (model | changed).items() if v != "gone"}
        assert db.rows("SELECT id, v FROM t ORDER BY id") == sorted(model.items()), sql
    assert sorted(row[:2] for row in java_release("1.2.0").read("t")) == sorted(model.items())


def test_a_condition_that_is_never_true_changes_nothing(db):
    create(db, KEY)
    db.run("INSERT INTO t VALUES (1, NULL, 'a', 1)")
    for condition in [
        "false",
        "v = v",
        "p = NULL",
        "id IN (SELECT id FROM range(0))",
        "rand() > 2",
    ]:
        assert db.value(f"DELETE FROM t WHERE {condition}") == 0
        assert db.value(f"UPDATE t SET v = 1 WHERE {condition}") == 0
    assert db.value("SELECT count(*) FROM t$snapshots") == 1


def test_only_the_files_touched_are_rewritten_and_partitions_are_dropped_unread(db, warehouse):
    create(db, TABLES["append"])
    db.run(
        "INSERT INTO t VALUES (1, 1, 'a', 1), (1, 1, 'a', 1), (2, NULL, 'a', 1)",
        "INSERT INTO t VALUES (3, 3, 'a', 1), (4, 4, 'a', 2)",
    )
    before = set(db.rows("SELECT file_path FROM t$files"))
    assert db.value("UPDATE t SET p = 3 WHERE v = 1") == 2
    assert len(before - set(db.rows("SELECT file_path FROM t$files"))) == 1
    [unreadable] = warehouse.glob("default.db/t/p=2/*/data-*")
    unreadable.write_bytes(b"")
    assert db.value("DELETE FROM t WHERE p % 2 = 0") == 1
    assert db.rows("SELECT id, p FROM t ORDER BY id") == [(1, 3), (1, 3), (2, 1), (3, 1)]


def test_fields_and_defaults(db):
    db.run(
        "CREATE TABLE t (id INT, s STRUCT<a: INT, b: STRUCT<c: INT, d: INT>>, n INT DEFAULT 7)",
        "INSERT INTO t VALUES (1, struct(1, struct(2, 3)), 0), (2, NULL, 0)",
        "WITH ids AS (SELECT 1) UPDATE t x SET x.s.b.c = s.a, s.a = s.b.c, n = DEFAULT "
        "WHERE id IN (SELECT * FROM ids)",
    )
    assert db.rows("SELECT * FROM t ORDER BY id") == [
        (1, {"a": 2, "b": {"c": 1, "d": 3}}, 7),
        (2, None, 0),
    ]


@pytest.mark.parametrize("kind", ["append", "deduplicate", "aggregation"])
def test_a_failed_change_changes_nothing(db, kind):
    create(db, TABLES[kind])
    db.run("INSERT INTO t VALUES (1, 1, 'a', 1), (2, 2, 'a', 1)")
    twice = "MERGE INTO t USING (VALUES (1, 5), (1, 6)) s (id, v) ON t.id = s.id WHEN MATCHED"
    cases = [
        ("UPDATE t SET v = 1 DIV (2 - id)", "division by zero"),
        ("UPDATE t SET v = 3000000000", "`v`"),
        ("UPDATE t SET v = 1, V = 2", "twice"),
        ("UPDATE t SET vv = 1", "Did you mean `v`"),
        (f"{twice} AND s.v = 5 THEN UPDATE SET v = s.v", "more than one row"),
        (f"{twice} THEN UPDATE SET *", "`op`"),
        (f"{twice} THEN DELETE WHEN MATCHED THEN DELETE", "only the last"),
    ]
    if kind != "append":
        move = "MERGE INTO t USING range(2) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET id = 9"
        cases += [("UPDATE t SET id = 9", "primary key"), (move, "primary key")]
    for statement, cause in cases:
        with refused(cause, code="INVALID_ARGUMENT"):
            db.run(statement)
    assert db.value("SELECT count(*) FROM t$snapshots") == 1
    assert db.value(f"{twice} THEN DELETE") == 1


def test_what_cannot_be_done_right_is_refused(db):
    for options, cause in [
        ("'merge-engine' = 'first-row'", "first-row"),
        (f"{SUM}, 'changelog-producer' = 'lookup'", "changelog-producer"),
        (f"{VECTORS}, 'write-only' = 'true'", "sys.compact"),
    ]:
        create(db, f"{KEY}, {options}")
        db.run("INSERT INTO t VALUES (1, 1, 'a', 1)")
        with refused(cause):
            db.run("UPDATE t SET v = 2 WHERE id = 1")
        db.run("DROP TABLE t")


@pytest.mark.parametrize("kind", ["append", "deduplicate"])
def test_a_batch_of_parameters_is_one_commit(db, kind):
    create(db, TABLES[kind])
    db.run("INSERT INTO t SELECT id, 0, 'a', 1 FROM range(5)")
    with db.connection.cursor() as cursor:
        cursor.executemany("UPDATE t SET v = v + ? WHERE id = ?", [(10, 1), (20, 2), (1, 99)])
        assert cursor.rowcount == 2
        cursor.executemany("DELETE FROM t WHERE id >= ?", [(4,), (3,)])
        assert cursor.rowcount == 2
        with refused("same row"):
            cursor.executemany("UPDATE t SET v = v + ? WHERE id = ?", [(1, 1), (1, 1)])
        with refused("batch"):
            cursor.executemany("UPDATE t SET v = ? WHERE v = ?", [(20, 10), (30, 20)])
    assert db.rows("SELECT id, v FROM t ORDER BY id") == [(0, 0), (1, 10), (2, 20)]
    assert db.value("SELECT count(*) FROM t$snapshots WHERE commit_kind <> 'COMPACT'") == 3


@pytest.mark.parametrize("kind", ["append", "append-vectors", "deduplicate", "aggregation"])
def test_two_servers_lose_no_update(db, server, start_server, kind):
    create(db, TABLES[kind])
    db.run("INSERT INTO t VALUES (1, 0, 'a', 1), (2, 0, 'a', 1)")

    def increment(uri):
        with Client(uri) as client:
            client.run(*["UPDATE t SET v = v + 1 WHERE id = 1"] * 5)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment, [server.uri, start_server().uri] * 2))
    assert db.rows("SELECT id, v FROM t ORDER BY id") == [(1, 20), (2, 0)]
