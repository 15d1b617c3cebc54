"""What holds, and what does not, while Java Paimon writes the same table."""

from concurrent.futures import ThreadPoolExecutor
from threading import Lock

import pytest

from harness import JavaError

KEYED = "CREATE TABLE t (id BIGINT, n BIGINT) TBLPROPERTIES ('primary-key' = 'id', 'bucket' = '1')"


def test_writers_of_different_partitions_lose_nothing_across_a_kill(start_server, java_release):
    java, servers = java_release("1.2.0"), [start_server(), start_server()]
    servers[0].connect().run(
        "CREATE TABLE t (writer STRING, id BIGINT) PARTITIONED BY (writer)"
        " TBLPROPERTIES ('primary-key' = 'writer,id', 'bucket' = '1')"
    )
    # On a local disk Java's commit can replace one that lands in the same instant.
    not_during_javas_commit = [Lock(), Lock()]
    ids = range(10)

    def ours(slot):
        for id in ids:
            if id == 5:
                servers[slot].kill()
                servers[slot] = start_server()
            with servers[slot].connect() as client, not_during_javas_commit[slot]:
                client.run(f"INSERT INTO t VALUES ('ours', {2 * id + slot})")

    with ThreadPoolExecutor(2) as pool:
        writers = pool.map(ours, range(2))
        for id in ids:
            pending = java.prepare_write("t", [("java", id)])
            with not_during_javas_commit[0], not_during_javas_commit[1]:
                pending.commit()
        list(writers)

    expected = [("java", id) for id in ids] + [("ours", id) for id in range(2 * len(ids))]
    assert sorted(java.read("t")) == expected
    assert servers[0].connect().rows("SELECT * FROM t ORDER BY 1, 2") == expected


def test_our_later_write_wins_and_an_update_sees_javas(db, java):
    db.run(KEYED)
    java.write("t", [(1, 10), (2, 10)])
    db.run("INSERT INTO t VALUES (1, 20)", "UPDATE t SET n = n + 1")
    assert sorted(java.read("t")) == [(1, 21), (2, 11)]


def test_javas_later_commit_loses_a_key_if_its_write_began_before_ours(db, java):
    db.run(KEYED)
    pending = java.prepare_write("t", [(1, 10), (2, 10)])
    db.run("INSERT INTO t VALUES (1, 20)", "INSERT INTO t VALUES (1, 21)")
    pending.commit()
    assert sorted(java.read("t")) == db.rows("SELECT * FROM t ORDER BY id") == [(1, 21), (2, 10)]


def test_javas_compaction_keeps_our_later_rows_and_yields_to_our_compaction(db, java):
    db.run(KEYED, "INSERT INTO t VALUES (1, 0), (2, 0)", "INSERT INTO t VALUES (3, 0)")
    pending = java.prepare_compaction("t")
    db.run("UPDATE t SET n = 1 WHERE id = 1", "DELETE FROM t WHERE id = 2")
    pending.commit()
    pending = java.prepare_compaction("t")
    db.run("CALL sys.compact('t')")
    with pytest.raises(JavaError, match="onflict"):
        pending.commit()
    assert sorted(java.read("t")) == db.rows("SELECT * FROM t ORDER BY id") == [(1, 1), (3, 0)]
