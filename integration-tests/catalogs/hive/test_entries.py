"""The metastore's entries follow the tables, and are those that Java writes."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import refused

TYPE_CHECK = "hive.metastore.disallow.incompatible.col.type.changes"
STATISTICS = ("transient_lastDdlTime", "numFiles", "totalSize", "numFilesErasureCoded")


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def columns(entry):
    return [(column.name, column.type) for column in entry.sd.cols]


def shape(entry):
    """All that does not depend on the table's name or age."""
    name, entry.tableName = entry.tableName, None
    entry.createTime = entry.lastAccessTime = None
    entry.sd.location = entry.sd.location.removesuffix(name)
    entry.parameters = {k: v for k, v in entry.parameters.items() if k not in STATISTICS}
    return entry


@pytest.mark.parametrize("options", [{"bucket": 2}, {"metastore.partitioned-table": "true"}])
def test_an_entry_is_the_one_that_java_writes(db, java, metastore, database, options):
    types = "Id INT NOT NULL, dt STRING NOT NULL, c CHAR(300), v VARCHAR(9), n DECIMAL(9,2), b BYTES, ts TIMESTAMP(6), r ROW<A ARRAY<INT>, m MAP<STRING, DATE>>"
    java.create(f"{database}.theirs", types, ["Id", "dt"], ["dt"], options)
    [(key, value)] = options.items()
    db.run(
        f"""CREATE TABLE Ours (Id INT, dt STRING, c CHAR(300), v VARCHAR(9), n DECIMAL(9,2), b BINARY, ts TIMESTAMP_NTZ,
        r STRUCT<A: ARRAY<INT>, m: MAP<STRING, DATE>>) PARTITIONED BY (dt) TBLPROPERTIES ('primary-key' = 'Id,dt', '{key}' = '{value}')"""
    )
    ours, theirs = (shape(metastore.table(f"{database}.{name}")) for name in ("ours", "theirs"))
    assert ours == theirs
    assert db.rows("SHOW TABLES") == [(database, "ours", False), (database, "theirs", False)]


def test_alter_keeps_the_entry_in_step(db, metastore, database):
    db.run("CREATE TABLE t (id INT, v STRING) COMMENT 'first' TBLPROPERTIES ('mine' = '1')")
    with metastore.client() as client:
        entry = metastore.table(f"{database}.t")
        entry.parameters["theirs"] = "kept"
        client.alter_table(database, "t", entry)
    db.run(
        "ALTER TABLE t ADD COLUMN n DOUBLE COMMENT 'new'",
        "ALTER TABLE t RENAME COLUMN v TO w",
        "ALTER TABLE t ALTER COLUMN id TYPE BIGINT",
        "ALTER TABLE t SET TBLPROPERTIES ('write-only' = 'true', 'comment' = 'second')",
        "ALTER TABLE t UNSET TBLPROPERTIES ('mine')",
    )
    entry = metastore.table(f"{database}.t")
    assert columns(entry) == [("id", "bigint"), ("w", "string"), ("n", "double")]
    assert entry.sd.cols[2].comment == "new"
    shown = [entry.parameters.get(key) for key in ("mine", "theirs", "write-only", "comment")]
    assert shown == [None, "kept", "true", "second"]


def test_racing_changes_all_reach_the_entry(connect, metastore, database):
    clients = [connect(), connect()]
    clients[0].run("CREATE TABLE t (id INT)")

    def change(number):
        for step in range(4):
            clients[number].run(f"ALTER TABLE t ADD COLUMN c{number}{step} INT")

    with ThreadPoolExecutor() as pool:
        list(pool.map(change, (0, 1)))
    names = clients[0].query("SELECT * FROM t").column_names
    assert len(names) == 9
    assert [name for name, _ in columns(metastore.table(f"{database}.t"))] == names


def test_a_refused_change_leaves_the_files_and_names_the_setting(db, folder):
    db.run("CREATE TABLE t (v STRING, id INT)", "INSERT INTO t VALUES ('a', 1)")
    before = files(folder)
    with refused(TYPE_CHECK, code="INVALID_ARGUMENT"):
        db.run("ALTER TABLE t DROP COLUMN v")
    with refused("metastore refused", "a b"):
        db.run("CREATE TABLE `a b\u00e9` AS SELECT 1 AS id")
    with refused("metastore refused"):
        db.run("ALTER TABLE t RENAME TO `a b\u00e9`")
    with refused("metastore refused"):
        db.run(
            "CREATE OR REPLACE TABLE t (r STRUCT<a: INT>, `x` INT) TBLPROPERTIES ('transactional' = 'true')"
        )
    assert files(folder) == before
    assert os.listdir(folder) == ["t"]
    assert db.rows("SELECT * FROM t") == [("a", 1)]


@pytest.mark.parametrize("options", [{}, {"location-in-properties": "true"}])
def test_a_managed_table_takes_its_files_along(connect, lake, database, folder, options):
    db = connect(options)
    db.run("CREATE TABLE t AS SELECT 1 AS id", f"CREATE DATABASE {database}_2")
    assert ("Type", "MANAGED", "") in db.rows("DESCRIBE EXTENDED t")
    db.run("ALTER TABLE t RENAME TO U", "CREATE TABLE t AS SELECT 2 AS id")
    assert sorted(os.listdir(folder)) == ["t", "u"]
    with refused("already exists", code="ALREADY_EXISTS"):
        db.run("ALTER TABLE t RENAME TO u")
    db.run(f"ALTER TABLE u RENAME TO {database}_2.v", f"INSERT INTO {database}_2.v VALUES (3)")
    assert db.rows(f"SELECT * FROM {database}_2.v ORDER BY id") == [(1,), (3,)]
    db.run("CREATE OR REPLACE TABLE t AS SELECT array(id) AS ids FROM t")
    assert db.rows("SELECT * FROM t") == [([2],)]
    with refused("CASCADE"):
        db.run(f"DROP DATABASE {database}_2")
    db.run("DROP TABLE t", f"DROP DATABASE {database}_2 CASCADE")
    assert [path for path in lake.rglob("*") if path != folder] == []


def test_an_external_table_adopts_a_schema_and_keeps_its_files(db, warehouse, metastore, database):
    db.run(
        "CREATE TABLE paimon.default.src (id INT, v STRING) TBLPROPERTIES ('primary-key' = 'id')",
        "INSERT INTO paimon.default.src VALUES (1, 'a')",
    )
    source = warehouse / "default.db/src"
    for words, definition in [
        ("columns", "(id BIGINT, v STRING)"),
        ("primary-key", "TBLPROPERTIES ('primary-key' = 'v')"),
        ("bucket", "TBLPROPERTIES ('bucket' = '3')"),
    ]:
        with refused(words, "differ"):
            db.run(f"CREATE TABLE t {definition} LOCATION '{source}'")
    with refused("already holds a table"):
        db.run(f"CREATE TABLE t LOCATION '{source}' AS SELECT 1 AS id, 'x' AS v")
    with refused("no Paimon table"):
        db.run(f"CREATE TABLE t LOCATION '{source}-not'")
    with refused("holds files but no table"):
        db.run(f"CREATE TABLE t (id INT) LOCATION '{warehouse}'")
    db.run(f"CREATE TABLE t LOCATION '{source}'", "INSERT INTO t VALUES (1, 'b')")
    assert metastore.table(f"{database}.t").tableType == "EXTERNAL_TABLE"
    assert f"LOCATION 'file:{source}'" in db.value("SHOW CREATE TABLE t")
    with refused("external"):
        db.run("CREATE OR REPLACE TABLE t (id INT)")
    db.run(
        "ALTER TABLE t SET TBLPROPERTIES ('TRANSLATED_TO_EXTERNAL' = 'TRUE', 'external.table.purge' = 'TRUE')",
        "ALTER TABLE t RENAME TO u",
        "DROP TABLE u",
    )
    assert db.rows("SELECT * FROM paimon.default.src") == [(1, "b")]


def test_external_tables_outlive_their_database(connect, database, folder, tmp_path):
    db = connect({"table.type": "external"})
    db.run(
        "CREATE TABLE inside AS SELECT 1 AS id",
        f"CREATE EXTERNAL TABLE outside LOCATION 'file://{tmp_path}/a/b' AS SELECT 2 AS id",
        f"DROP DATABASE {database} CASCADE",
        f"CREATE DATABASE {database}",
        "CREATE TABLE inside (id INT)",
        f"CREATE TABLE outside TBLPROPERTIES ('path' = '{tmp_path}/a/b')",
    )
    assert db.rows("SELECT * FROM inside, outside") == [(1, 2)]


def test_a_folder_that_stayed_behind_is_not_taken_again(db, database):
    create = "CREATE TABLE t (id INT) TBLPROPERTIES ('external' = 'true')"
    db.run(create, f"CREATE DATABASE {database}_2", f"ALTER TABLE t RENAME TO {database}_2.t")
    db.run(f"CALL sys.repair('{database}')", "CALL sys.repair('')")
    with refused("another table has"):
        db.run(create)
    assert db.rows("SHOW TABLES") == []


def test_a_database_has_a_location_and_properties(db, metastore, database, tmp_path):
    name = f"{database}_2"
    db.run(
        f"CREATE DATABASE {name.upper()} COMMENT 'why' LOCATION '{tmp_path}/there' WITH DBPROPERTIES (a = '1')",
        f"ALTER DATABASE {name} SET DBPROPERTIES (b = '2')",
        f"CREATE TABLE {name}.t (id INT)",
    )
    with metastore.client() as client:
        entry = client.get_database(name)
    assert (entry.description, entry.parameters) == ("why", {"a": "1", "b": "2"})
    assert (tmp_path / "there/t/schema/schema-0").exists()
    with refused("already exists", code="ALREADY_EXISTS"):
        db.run(f"CREATE DATABASE {name}")
    with refused("does not exist", code="NOT_FOUND"):
        db.run("SELECT * FROM nowhere.t")


def test_partitions_are_listed_as_java_lists_them(db, java, metastore, database, folder):
    def listed(table):
        partitions = metastore.partitions(f"{database}.{table}")
        return {k: v.removeprefix(f"file:{folder}/{table}/") for k, v in partitions.items()}

    option = {"metastore.partitioned-table": "true"}
    java.create(f"{database}.theirs", "id INT, p STRING, n INT", [], ["p", "n"], option)
    java.write(f"{database}.theirs", [(1, "a/b", 1), (2, None, 2), (3, "c", 3)])
    db.run(
        "CREATE TABLE t PARTITIONED BY (p, n) TBLPROPERTIES ('metastore.partitioned-table' = 'true') AS SELECT * FROM theirs WHERE id < 3",
        "INSERT INTO t VALUES (3, 'c', 3)",
    )
    assert listed("t") == listed("theirs")
    assert len(listed("t")) == 3
    db.run("ALTER TABLE t DROP PARTITION (p = 'c', n = 3)", "ALTER TABLE t RENAME TO u")
    assert listed("u") == {k: v for k, v in listed("theirs").items() if k != ("c", "3")}
    with refused("metastore.partitioned-table"):
        db.run("ALTER TABLE u UNSET TBLPROPERTIES ('metastore.partitioned-table')")
    db.run("CREATE OR REPLACE TABLE u AS SELECT 1 AS id")
    assert metastore.table(f"{database}.u").partitionKeys == []


def test_repair_brings_the_metastore_in_step(connect, metastore, database, lake):
    db = connect(None, "--conf", f"spark.sql.catalog.fs.warehouse={lake}")
    other = f"{database}_2"
    db.run(
        "CREATE TABLE known (id INT) TBLPROPERTIES ('old' = '1')",
        f"ALTER TABLE fs.{database}.known ADD COLUMN v STRING",
        f"ALTER TABLE fs.{database}.known UNSET TBLPROPERTIES ('old')",
        f"CREATE TABLE fs.{database}.Lost PARTITIONED BY (p) TBLPROPERTIES ('metastore.partitioned-table' = 'true') AS SELECT 1 AS id, 'x' AS p",
        f"CREATE DATABASE fs.{other}",
        f"CREATE TABLE fs.{other}.far AS SELECT 2 AS id",
    )
    with refused("sys.repair"):
        db.run(f"CREATE DATABASE {other}", f"CREATE TABLE {other}.far (id INT)")
    db.run(f"DROP DATABASE {other}")
    assert db.value(f"CALL sys.repair('{database}.lost')") is True
    assert list(metastore.partitions(f"{database}.lost")) == [("x",)]
    assert len(columns(metastore.table(f"{database}.known"))) == 1
    db.run(f"CALL hive.sys.repair(database_or_table => '{database}, {other}')")
    entry = metastore.table(f"{database}.known")
    assert (len(columns(entry)), entry.parameters.get("old")) == (2, None)
    assert db.rows(f"SELECT * FROM lost, {other}.far") == [(1, "x", 2)]
    with refused("no Paimon table", code="NOT_FOUND"):
        db.run(f"CALL sys.repair('{database}.nope')")
    with refused("Hive catalog"):
        db.run("CALL fs.sys.repair('')")


def test_views_are_hive_views(db, metastore, database):
    db.run(
        "CREATE TABLE t AS SELECT 1 AS id, 'a' AS v",
        "CREATE VIEW w (n, s) COMMENT 'why' AS SELECT id + 1, v FROM t",
    )
    entry = metastore.table(f"{database}.w")
    assert (entry.tableType, entry.parameters["comment"]) == ("VIRTUAL_VIEW", "why")
    assert columns(entry) == [("n", "int"), ("s", "string")]
    assert db.rows("SELECT n, s FROM w") == [(2, "a")]
    db.run("CREATE OR REPLACE VIEW w AS SELECT array(v) AS vs FROM t")
    assert db.rows("SELECT * FROM w") == [(["a"],)]
    assert db.rows("SHOW VIEWS") == [(database, "w", False)]
    with refused("already exists"):
        db.run("CREATE OR REPLACE TABLE w (id INT)")
    with refused("already exists"):
        db.run("CREATE OR REPLACE VIEW t AS SELECT 1 AS id")
    db.run("DROP VIEW w")
    assert db.rows("SHOW VIEWS") == []


def test_a_local_location_must_be_allowed(connect, tmp_path):
    db, outside = connect(), tmp_path.parent / f"{tmp_path.name}-not"
    for sql in [
        f"CREATE TABLE t (id INT) LOCATION '{outside}'",
        f"CREATE TABLE t (id INT) TBLPROPERTIES ('path' = 'file:{tmp_path}/../{outside.name}')",
        f"CREATE DATABASE elsewhere LOCATION '{outside}'",
    ]:
        with refused("--allowed-location", code="UNAUTHORIZED"):
            db.run(sql)
    assert not outside.exists()
