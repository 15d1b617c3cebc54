"""What every catalog does alike, on every store."""

from concurrent.futures import ThreadPoolExecutor

from adbc_driver_manager import Error

from harness import refused

KEYED = "(id INT, v STRING) TBLPROPERTIES ('primary-key' = 'id', 'bucket' = '1')"


def names(db, statement):
    return [row[0] for row in db.rows(statement)]


def tables(db):
    return [row[1] for row in db.rows("SHOW TABLES")]


def is_folders_on_objects(catalog):
    is_folders = catalog.get("metastore", "filesystem") == "filesystem"
    return is_folders and catalog["warehouse"].startswith(("s3", "gs", "abfs"))


def test_databases_and_tables_come_and_go(catalog, connect_to):
    db, other = connect_to(catalog), connect_to(catalog)
    db.run("CREATE DATABASE shop COMMENT 'sales'", "USE shop", f"CREATE TABLE t {KEYED}")
    assert "shop" in names(other, "SHOW DATABASES")
    assert "sales" in str(other.rows("DESCRIBE DATABASE shop"))
    with refused("already exists", code="ALREADY_EXISTS"):
        other.run("CREATE TABLE SHOP.T (x INT)")
    db.run("INSERT INTO t VALUES (1, 'a')")
    assert other.rows("SELECT * FROM shop.t") == [(1, "a")]

    # The new table reuses the names of the files that the other server has read.
    db.run("DROP TABLE t")
    assert tables(db) == []
    db.run("CREATE TABLE t (n BIGINT)", "INSERT INTO t VALUES (7)")
    assert other.rows("SELECT * FROM shop.t") == [(7,)]

    with refused("CASCADE"):
        other.run("DROP DATABASE shop")
    db.run("USE default", "DROP DATABASE shop CASCADE")
    assert "shop" not in names(other, "SHOW DATABASES")
    with refused("shop", code="NOT_FOUND"):
        other.run("SELECT * FROM shop.t")


def test_rows_and_schemas_change(catalog, connect_to):
    db, other = connect_to(catalog), connect_to(catalog)
    db.run(
        "CREATE TABLE t (id INT, p STRING, v INT) PARTITIONED BY (p) TBLPROPERTIES ('primary-key' = 'id,p', 'bucket' = '1')",
        "INSERT INTO t VALUES (1, 'a b', 1), (2, 'x/é+%:?#', 2), (3, 'a b', 3)",
    )
    assert other.value("SELECT sum(v) FROM t") == 6
    db.run("UPDATE t SET v = 20 WHERE id = 2", "DELETE FROM t WHERE id = 3")
    db.run("ALTER TABLE t ADD COLUMN w STRING", "INSERT INTO t VALUES (4, 'a b', 4, 'new')")
    expected = [(1, "a b", 1, None), (2, "x/é+%:?#", 20, None), (4, "a b", 4, "new")]
    assert other.rows("SELECT * FROM t ORDER BY id") == expected
    db.run(
        "CALL sys.compact('t')", "CALL sys.expire_snapshots('t', retain_max => 1, retain_min => 1)"
    )
    assert other.value("SELECT count(*) FROM `t$snapshots`") == 1
    assert other.rows("SELECT * FROM t ORDER BY id") == expected


def test_tables_are_made_from_queries_replaced_and_renamed(catalog, connect_to):
    db = connect_to(catalog)
    db.run("CREATE TABLE t AS SELECT * FROM VALUES (1), (2) AS v(n)")
    with refused("zero"):
        db.run("CREATE OR REPLACE TABLE t AS SELECT 1 / (n - 2) AS x FROM t")
    db.run("CREATE OR REPLACE TABLE t AS SELECT n * 10 AS m FROM t")
    assert db.rows("SELECT m FROM t ORDER BY m") == [(10,), (20,)]
    assert tables(db) == ["t"]
    if is_folders_on_objects(catalog):
        with refused("RENAME", "object store", code="NOT_IMPLEMENTED"):
            db.run("ALTER TABLE t RENAME TO u")
    else:
        db.run("ALTER TABLE t RENAME TO u")
        assert tables(db) == ["u"] and db.value("SELECT sum(m) FROM u") == 30


def test_history(catalog, connect_to):
    db, other = connect_to(catalog), connect_to(catalog)
    db.run(f"CREATE TABLE t {KEYED}", "INSERT INTO t VALUES (1, 'a')")
    db.run("CALL sys.create_tag('t', 'first')", "INSERT INTO t VALUES (1, 'b')")
    assert other.value("SELECT v FROM t") == "b"
    assert other.value("SELECT v FROM t VERSION AS OF 'first'") == "a"

    db.run(
        "CALL sys.create_branch('t', 'dev', 'first')",
        "INSERT INTO `t$branch_dev` VALUES (2, 'dev')",
    )
    assert names(other, "SELECT v FROM `t$branch_dev` ORDER BY id") == ["a", "dev"]
    assert names(other, "SELECT * FROM `t$branches`") == ["dev"]
    db.run("CALL sys.delete_branch('t', 'dev')")
    assert names(other, "SELECT * FROM `t$branches`") == []

    # Snapshot 2 is written a second time.
    db.run("CALL sys.rollback('t', '1')", "INSERT INTO t VALUES (1, 'c')")
    assert other.rows("SELECT * FROM t") == [(1, "c")]


def test_a_consumer_follows_another_servers_commits(catalog, connect_to):
    db, other = connect_to(catalog), connect_to(catalog)
    db.run(f"CREATE TABLE t {KEYED}", "INSERT INTO t VALUES (1, 'a')")
    feed = "SELECT _row_kind, v FROM paimon_changes('t', consumer => 'job'{})"
    with other.connection.cursor() as cursor:
        cursor.execute(feed.format(", follow => true, until => 3"))
        db.run("ANALYZE TABLE t COMPUTE STATISTICS", "INSERT OVERWRITE t VALUES (1, 'b')")
        assert cursor.fetchall() == [("+I", "a"), ("-U", "a"), ("+U", "b")]
    other.run("CALL sys.acknowledge_changes('t', 'job', 2)")
    assert db.rows(feed.format("")) == [("-U", "a"), ("+U", "b")]
    assert db.value("SELECT mergedRecordCount FROM `t$statistics`") == 1


def test_racing_servers_lose_no_commit(catalog, connect_to):
    servers = [connect_to(catalog) for _ in range(3)]
    servers[0].run(
        "CREATE TABLE t (id INT, n INT) TBLPROPERTIES ('primary-key' = 'id', 'bucket' = '1', 'write-only' = 'true')"
    )
    servers[0].run("INSERT INTO t VALUES (0, 0)")

    def write(number):
        for step in range(3):
            servers[number].run(f"INSERT INTO t VALUES ({1 + number * 3 + step}, 0)")
        servers[number].run("UPDATE t SET n = n + 1 WHERE id = 0")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, range(3)))
    assert servers[1].rows("SELECT count(*), sum(n) FROM t") == [(10, 3)]
    assert servers[2].value("SELECT count(*) FROM `t$snapshots`") == 13


def test_one_of_racing_creators_wins(catalog, connect_to):
    servers = [connect_to(catalog) for _ in range(3)]

    def create(number):
        try:
            servers[number].run(f"CREATE TABLE t AS SELECT {number} AS c{number}")
        except Error as error:
            assert error.status_code.name == "ALREADY_EXISTS", error
            return []
        return [{f"c{number}": number}]

    with ThreadPoolExecutor(3) as pool:
        [winner] = filter(None, pool.map(create, range(3)))
    assert servers[0].query("SELECT * FROM t").to_pylist() == winner
