"""Transactions on every kind of catalog and store."""

from harness import refused


def test_tables_commit_together_where_they_can(catalog, connect_to):
    db, other = connect_to(catalog), connect_to(catalog)
    db.run(
        "CREATE TABLE a (id INT, n INT) TBLPROPERTIES ('primary-key' = 'id')",
        "CREATE TABLE b (id INT, n INT)",
        "BEGIN",
        "INSERT INTO b VALUES (1, 1), (2, 2)",
        "UPDATE b SET n = 3 WHERE id = 2",
    )
    other.run("INSERT INTO b VALUES (3, 4)")
    assert (db.value("SELECT sum(n) FROM b"), other.value("SELECT sum(n) FROM b")) == (8, 4)
    if catalog.get("metastore") == "rest":
        with refused("writes both", code="NOT_IMPLEMENTED"):
            db.run("INSERT INTO a SELECT * FROM b")
        db.run("COMMIT")
    db.run("INSERT INTO a SELECT * FROM b", "COMMIT")
    assert other.rows("SELECT (SELECT sum(n) FROM a), sum(n) FROM b") == [(8, 8)]
