"""Java Paimon and the server share a metastore and HDFS, or S3."""

from harness import JavaPaimon, refused
from harness.tutorial import run_tutorial


def test_the_tutorial_runs_with_the_flags_of_spark_sql(
    start_server, hive_jvm, lenient, hdfs, database
):
    metastore = lenient  # The tutorial adds a column between others.
    flags = f"""
        --conf spark.sql.catalog.fs=org.apache.paimon.spark.SparkCatalog
        --conf spark.sql.catalog.fs.warehouse={hdfs.uri}/spark/paimon/fs
        --conf spark.sql.catalog.hive=org.apache.paimon.spark.SparkCatalog
        --conf spark.sql.catalog.hive.warehouse={hdfs.uri}/spark/paimon/hive
        --conf spark.sql.catalog.hive.metastore=hive
        --conf spark.sql.catalog.hive.uri={metastore.uri}"""
    options = {"metastore": "hive", "uri": metastore.uri}
    java = JavaPaimon(hive_jvm, f"{hdfs.uri}/spark/paimon/hive", options)
    with start_server(*flags.split()).connect() as db:
        db.run("USE hive.default", f"CREATE DATABASE {database}", f"USE {database}")
        run_tutorial(db)
        location = metastore.table(f"{database}.orders").sd.location
        assert location == f"{hdfs.uri}/spark/paimon/hive/{database}.db/orders"
        ours = db.rows("SELECT * FROM orders ORDER BY id")
        assert sorted(java.read(f"{database}.orders")) == ours != []

        java.create(
            f"{database}.theirs", "id INT NOT NULL, v STRING", ["id"], options={"bucket": 1}
        )
        java.write(f"{database}.theirs", [(1, "a"), (2, "b")])
        db.run("UPDATE theirs SET v = 'c' WHERE id = 2", "ALTER TABLE theirs RENAME TO moved")
        java.alter(f"{database}.moved", ("add", "n", "INT"))
        assert db.rows("SELECT * FROM moved ORDER BY id") == [(1, "a", None), (2, "c", None)]

        db.run(
            f"CREATE TABLE fs.default.{database} AS SELECT id FROM moved",
            f"CREATE TABLE adopted LOCATION '/spark/paimon/fs/default.db/{database}'",
        )
        assert sorted(java.read(f"{database}.adopted")) == [(1,), (2,)]
        db.run("USE fs.default", f"DROP DATABASE hive.{database} CASCADE")
        assert db.value(f"SELECT count(*) FROM {database}") == 2


def test_on_s3_commits_are_locked_and_names_are_reused(
    connect, metastore, database, s3, s3_catalog, bucket
):
    db = connect({**s3_catalog, "location-in-properties": "true", "lock-acquire-timeout": "100 ms"})
    db.run(
        "CREATE TABLE t AS SELECT 1 AS id",
        "ALTER TABLE t RENAME TO u",
        "CREATE TABLE t AS SELECT 2 AS id",
        f"CALL sys.repair('{database}')",
    )
    assert [name for _, name, _ in db.rows("SHOW TABLES")] == ["t", "u"]
    with metastore.locking(f"{database}.u"), refused("lock", code="IO"):
        db.run("INSERT INTO u VALUES (3)")
    db.run("CREATE OR REPLACE TABLE u AS SELECT id + 10 AS n FROM u")
    assert db.rows("SELECT * FROM t, u") == [(2, 11)]
    db.run("DROP TABLE t", "DROP TABLE u")
    assert [key for key in s3.keys(bucket, "warehouse/") if not key.endswith("/")] == []
