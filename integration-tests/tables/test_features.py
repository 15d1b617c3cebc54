"""A table feature that is not implemented is refused by name, never ignored."""

import pytest

from harness import refused

COLUMNS = "id INT, v STRING, p INT"


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("query-auth.enabled", "TRUE"),
        ("index-file-in-data-file-dir", "true"),
        ("scan.snapshot-id", "1"),
    ],
)
def test_neither_read_nor_written_nor_created(db, java_release, key, value):
    java_release("1.2.0").create("t", COLUMNS, primary_key=["id"], options={key: value})
    for sql in [
        "SELECT * FROM t",
        "INSERT INTO t VALUES (1, 'a', 1)",
        "TRUNCATE TABLE t",
        "CREATE TABLE u LIKE t",
    ]:
        with refused(key, code="NOT_IMPLEMENTED"):
            db.run(sql)
    assert db.rows(f"SHOW TBLPROPERTIES t ('{key}')") == [(key, value)]
    db.run(f"ALTER TABLE t UNSET TBLPROPERTIES ('{key}')")
    assert db.rows("SELECT * FROM t") == []


@pytest.mark.parametrize(
    ("options", "name"),
    [({"write.sequence-number-init-mode": "snapshot"}, "write.sequence-number-init-mode")],
)
def test_read_but_not_written(db, java_release, options, name):
    java = java_release("1.2.0")
    java.create("t", COLUMNS, primary_key=["id"], options={"bucket": "1", **options})
    java.write("t", [(1, "a", 2)])
    java.write("t", [(1, "b", 1)])
    with refused(name, code="NOT_IMPLEMENTED"):
        db.run("INSERT INTO t VALUES (1, 'c', 3)")
    assert db.rows("SELECT * FROM t") == java.read("t")
