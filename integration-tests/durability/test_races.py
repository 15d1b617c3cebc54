"""Statements on two servers at once behave as if they had run one after another."""

import time
from threading import Barrier

import pyarrow as pa
import pytest
from adbc_driver_manager import Error

from harness import refused

KEYED = "'primary-key' = 'id', 'bucket' = '1'"
VECTORS = "'deletion-vectors.enabled' = 'true'"
TABLES = {
    "key": KEYED,
    "key with vectors": f"{KEYED}, {VECTORS}",
    "append": "'compaction.min.file-num' = '2'",
    "append with vectors": VECTORS,
}
ROUNDS = 5


def create(server, options, partitioned=""):
    client = server.connect()
    client.run(f"CREATE TABLE t (id BIGINT, n BIGINT) {partitioned} TBLPROPERTIES ({options})")
    return client


def repeating(*statements):
    return lambda client: client.run(*statements * ROUNDS)


@pytest.mark.parametrize("kind", TABLES)
def test_no_increment_is_lost_to_another_or_to_a_compaction(servers, race, kind):
    db = create(servers[0], TABLES[kind])
    db.run("INSERT INTO t VALUES (1, 0), (2, 0)")
    update = repeating("UPDATE t SET n = n + 1 WHERE id = 1")
    merge = repeating(
        "MERGE INTO t USING (SELECT 1 AS id) s ON t.id = s.id"
        " WHEN MATCHED THEN UPDATE SET n = n + 1"
    )
    overwrite = repeating("INSERT OVERWRITE t SELECT id, n + 1 FROM t")
    race(update, update, merge, overwrite, repeating("CALL sys.compact('t')"))
    assert db.rows("SELECT * FROM t ORDER BY id") == [(1, 4 * ROUNDS), (2, ROUNDS)]


@pytest.mark.parametrize("kind", ["key", "key with vectors"])
def test_a_slow_rewrite_gets_past_a_stream_of_inserts_and_drops_none(servers, race, kind):
    db = create(servers[0], TABLES[kind])
    db.ingest("t", pa.table({"id": range(-20_000, 0), "n": [0] * 20_000}))

    def rewrite(client):
        client.run("UPDATE t SET n = n + 1", "INSERT OVERWRITE t SELECT id, n + 1 FROM t")

    def inserting(parity):
        return lambda client, count: client.run(f"INSERT INTO t VALUES ({2 * count + parity}, 0)")

    _, *inserted = race(rewrite, meanwhile=[inserting(0), inserting(1)])
    assert db.rows("SELECT n, count(*) FROM t WHERE id < 0 GROUP BY n") == [(2, 20_000)]
    assert db.value("SELECT count(*) FROM t WHERE id >= 0") == sum(inserted)


def test_a_claim_that_a_dead_server_left_is_removed(db, warehouse):
    db.run("CREATE TABLE t (id INT)", "INSERT INTO t VALUES (1)")
    claim = warehouse / "default.db/t/snapshot/.claim"
    claim.write_text("gone")
    db.run("INSERT INTO t VALUES (2)", "INSERT INTO t VALUES (3)")
    assert not claim.exists()
    assert db.value("SELECT sum(id) FROM t") == 6


def test_a_new_key_that_two_servers_write_at_once_is_there_once(servers, race):
    db = create(servers[0], "'primary-key' = 'id', 'dynamic-bucket.target-row-num' = '2'")
    together = Barrier(2, timeout=60)

    def writing(rows):
        def write(client):
            for key in range(0, 10 * ROUNDS, 10):
                together.wait()
                client.run(f"INSERT INTO t VALUES {rows.format(key)}")

        return write

    # On its own, each would give the shared key another bucket.
    race(writing("({0}, 0)"), writing("({0} + 1, 1), ({0} + 2, 1), ({0}, 1)"))
    assert db.rows("SELECT count(*), count(DISTINCT id) FROM t") == [(3 * ROUNDS, 3 * ROUNDS)]


def test_a_large_ingest_looks_up_again_the_keys_that_moved_meanwhile(servers, warehouse):
    options = "'primary-key' = 'id', 'write-buffer-size' = '256 kb'"
    db = create(servers[0], options, "PARTITIONED BY (n)")
    db.run("INSERT INTO t VALUES (0, 7), (1, 7)")
    keys = 20_000
    rows = pa.table({"id": range(keys), "n": [1] * keys})

    def batches():
        yield from rows.to_batches(5_000)
        deadline = time.monotonic() + 60
        while not list(warehouse.glob("default.db/t/n=1/*/*")):
            assert time.monotonic() < deadline, "the ingest wrote no file"
            time.sleep(0.01)
        with servers[1].connect() as other:
            other.run("INSERT INTO t VALUES (1, 8), (2, 8), (-1, 8)")
        yield from pa.table({"id": [3], "n": [2]}).to_batches()

    db.ingest("t", pa.RecordBatchReader.from_batches(rows.schema, batches()))
    assert db.rows("SELECT n, count(*) FROM t GROUP BY n ORDER BY n") == [
        (1, keys - 1),
        (2, 1),
        (8, 1),
    ]


def test_writes_lose_nothing_to_alter(servers, race):
    db = create(servers[0], KEYED)
    db.run("INSERT INTO t VALUES (-1, 0)")

    def alter(client):
        for column in range(ROUNDS):
            client.run(f"ALTER TABLE t ADD COLUMN c{column} INT")
        client.run(
            f"ALTER TABLE t SET TBLPROPERTIES ('deletion-vectors.modifiable' = 'true', {VECTORS})"
        )

    def insert(client, count):
        client.run(f"INSERT INTO t (id, n) VALUES ({count}, 0)")

    def update(client, _):
        client.run("UPDATE t SET n = n + 1 WHERE id = -1")

    _, inserted, updated = race(alter, meanwhile=[insert, update])
    assert db.rows("SELECT count(*), sum(n) FROM t") == [(inserted + 1, updated)]


def took_effect(client, sql):
    """A statement that came after a DROP or RENAME must say so, and no other may fail."""
    try:
        client.run(sql)
    except Error as error:
        assert error.status_code.name == "NOT_FOUND", error
        return False
    return True


def test_a_write_is_in_a_renamed_table_exactly_if_it_was_acknowledged(servers, race, warehouse):
    db = create(servers[0], KEYED)
    db.run("INSERT INTO t VALUES (-1, 0)")
    inserted, updates = [], []

    def rename(client):
        for _ in range(2 * ROUNDS):
            client.run("ALTER TABLE t RENAME TO away", "ALTER TABLE away RENAME TO t")
            time.sleep(0.05)

    def insert(client, count):
        inserted.extend([count] * took_effect(client, f"INSERT INTO t VALUES ({count}, 0)"))

    def update(client, _):
        updates.append(took_effect(client, "UPDATE t SET n = n + 1 WHERE id = -1"))

    race(rename, meanwhile=[insert, update])
    assert db.rows("SELECT * FROM t ORDER BY id") == [(-1, sum(updates))] + [
        (id, 0) for id in inserted
    ]
    assert [path.name for path in (warehouse / "default.db").iterdir()] == ["t"]


def test_nothing_of_a_dropped_table_reaches_the_next_of_its_name(servers, race, warehouse):
    def recreate(client):
        for generation in range(2 * ROUNDS):
            client.run(
                "DROP TABLE IF EXISTS t",
                f"CREATE TABLE t AS SELECT {generation} AS n",
                f"CREATE OR REPLACE TABLE t AS SELECT {generation} AS n",
            )
            assert client.rows("SELECT DISTINCT n FROM t") == [(generation,)]
        client.run("DROP TABLE t")

    def copy(client, _):
        took_effect(client, "INSERT INTO t SELECT max(n) FROM t")

    race(recreate, meanwhile=[copy, copy])
    assert [path for path in (warehouse / "default.db").rglob("*") if path.is_file()] == []


def test_a_write_whose_rows_stay_hidden_says_so(start_server, warehouse):
    with create(start_server(), f"{KEYED}, {VECTORS}") as db:
        db.run("INSERT INTO t VALUES (1, 0)")
    [file] = warehouse.glob("default.db/t/bucket-0/*")
    aside = file.rename(warehouse / "aside")
    with start_server().connect() as db:
        with refused("is committed", "hidden", file.name, code="IO"):
            db.run("INSERT INTO t VALUES (1, 1)")
        aside.rename(file)
        db.run("CALL sys.compact('t')")
        assert db.rows("SELECT * FROM t") == [(1, 1)]
