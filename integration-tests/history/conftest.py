import pytest


@pytest.fixture
def rows(db):
    """Reads a relation. Snapshot N of the table `t` set key 1 to N and added key 10 + N."""
    db.run(
        "CREATE TABLE t (id INT, v INT)"
        " TBLPROPERTIES ('primary-key' = 'id', 'bucket' = '1', 'write-only' = 'true')",
        *(f"INSERT INTO t VALUES (1, {n}), ({10 + n}, 0)" for n in (1, 2, 3)),
    )
    return lambda relation: sorted(db.rows(f"SELECT * FROM {relation}"))


@pytest.fixture
def expire(warehouse):
    """Removes snapshot files of `t`, which is what readers see of an expiry."""

    def remove(*ids):
        for snapshot in ids:
            (warehouse / f"default.db/t/snapshot/snapshot-{snapshot}").unlink()

    return remove
