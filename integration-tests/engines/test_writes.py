"""Row kinds, keys that move between partitions, and postponed buckets."""

import random
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from harness import Client, refused


def create(db, columns, options, partitioned=""):
    properties = ", ".join(f"'{k}' = '{v}'" for k, v in {"primary-key": "id", **options}.items())
    db.run(f"CREATE TABLE t ({columns}) {partitioned} TBLPROPERTIES ({properties})")


def create_moving(db, options):
    create(db, "id BIGINT, n BIGINT, city STRING", options, "PARTITIONED BY (city)")


@pytest.mark.parametrize(
    ("options", "kind", "word"),
    [
        ({}, "'gone'", "`op`"),
        ({}, "NULL", "`op`"),
        ({"merge-engine": "first-row"}, "'-D'", "ignore-delete"),
        ({"merge-engine": "partial-update"}, "'-U'", "ignore-delete"),
        ({"merge-engine": "aggregation", "fields.n.aggregate-function": "max"}, "'-D'", "`n`"),
    ],
)
def test_a_row_kind_that_would_break_reads_is_refused(db, options, kind, word):
    create(db, "id INT, n INT, op STRING", {"rowkind.field": "op", **options})
    db.run("INSERT INTO t VALUES (1, 1, '+i')")
    with refused(word, code="INVALID_ARGUMENT"):
        db.run(f"INSERT INTO t VALUES (2, 2, '+I'), (1, 1, {kind})")
    assert db.rows("SELECT id FROM t") == [(1,)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"write-buffer-size": "1 kb", "changelog-producer": "input"},
        {"deletion-vectors.enabled": "true"},
        {"merge-engine": "first-row"},
        {"merge-engine": "aggregation", "fields.n.aggregate-function": "sum"},
    ],
    ids=str,
)
def test_a_key_is_in_one_partition_at_a_time(db, java_release, options):
    create_moving(db, {"dynamic-bucket.target-row-num": 20, **options})
    rng, model, engine = random.Random(1), {}, options.get("merge-engine")
    for count in [3000, 1, 40, 40, 3000]:
        rows = [
            {"id": rng.randrange(1500), "n": rng.randrange(9), "city": rng.choice(["a", "b", None])}
            for _ in range(count)
        ]
        schema = pa.schema({"id": pa.int64(), "n": pa.int64(), "city": pa.string()})
        batches = pa.Table.from_pylist(rows, schema).to_batches(max_chunksize=1400)
        db.ingest("t", pa.Table.from_batches(batches))
        for key, n, city in (row.values() for row in rows):
            if key not in model or engine is None:
                model[key] = (key, n, city)
            elif engine == "aggregation":
                model[key] = (key, model[key][1] + n, model[key][2])
        assert db.rows("SELECT * FROM t ORDER BY id") == sorted(model.values())
    assert sorted(java_release("1.2.0").read("t")) == sorted(model.values())


def test_two_servers_that_move_the_same_keys_double_none(db, server, start_server):
    create_moving(db, {})

    def move(uri, city):
        with Client(uri) as client:
            for n in range(15):
                client.run(f"INSERT INTO t VALUES (1, {n}, '{city}'), ({n + 2}, {n}, '{city}')")

    with ThreadPoolExecutor() as pool:
        list(pool.map(move, [server.uri, start_server().uri], ["oslo", "rome"]))
    assert db.rows("SELECT id FROM t ORDER BY id") == [(key,) for key in range(1, 17)]


def test_an_overwrite_does_not_double_a_key_of_another_partition(db):
    create_moving(db, {})
    db.run("INSERT INTO t VALUES (1, 1, 'oslo'), (2, 2, 'rome')")
    with refused("city=rome", code="NOT_IMPLEMENTED"):
        db.run("INSERT OVERWRITE t PARTITION (city = 'oslo') VALUES (2, 0)")
    db.run("INSERT OVERWRITE t PARTITION (city = 'oslo') VALUES (1, 5), (3, 5)")
    assert db.rows("SELECT id, n FROM t ORDER BY id") == [(1, 5), (2, 2), (3, 5)]
    db.run("INSERT OVERWRITE t VALUES (2, 7, 'oslo'), (2, 8, 'bern')")
    assert db.rows("SELECT * FROM t") == [(2, 8, "bern")]


def test_postponed_rows_wait_unmerged_and_are_replayed_in_order(db, java_release, warehouse):
    java = java_release("1.2.0")
    create(db, "id INT, n INT", {"bucket": -2})
    db.run("INSERT INTO t VALUES (2, 1), (1, 1), (2, 2)")
    java.write("t", [(1, 3), (3, 3)])
    db.run("INSERT INTO t VALUES (3, 4)")
    assert db.rows("SELECT * FROM t") == java.read("t") == []
    assert len(list(warehouse.glob("default.db/t/bucket-postpone/data--u-*-s-*-w-*"))) == 3
    db.run("CALL sys.compact('t')")
    assert db.rows("SELECT * FROM t ORDER BY id") == [(1, 3), (2, 2), (3, 4)]
    assert sorted(java.read("t")) == [(1, 3), (2, 2), (3, 4)]
