"""HDFS: sharing tables with Java, and finding the cluster."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from harness import JavaPaimon, refused
from harness.hdfs import write_site
from harness.ports import free_port
from harness.server import HOST


def test_java_and_the_server_share_and_race_on_tables(hdfs_catalog, connect_to, jvms):
    db, java = connect_to(hdfs_catalog), JavaPaimon(jvms("1.2.0"), hdfs_catalog["warehouse"])
    java.create("theirs", "id INT NOT NULL, v STRING", ["id"], options={"bucket": 1})
    java.write("theirs", [(1, "java"), (2, "java")])
    db.run("UPDATE theirs SET v = 'ours' WHERE id = 2")
    assert (
        db.rows("SELECT * FROM theirs ORDER BY id")
        == java.read("theirs")
        == [(1, "java"), (2, "ours")]
    )

    db.run("CREATE TABLE ours (n INT)")
    with ThreadPoolExecutor(1) as pool:
        theirs = pool.submit(lambda: [java.write("ours", [(n,)]) for n in range(5)])
        count = 5
        while not theirs.done() and count < 15:
            db.run(f"INSERT INTO ours VALUES ({count})")
            count += 1
        theirs.result()
    assert (
        sorted(java.read("ours"))
        == db.rows("SELECT * FROM ours ORDER BY n")
        == [(n,) for n in range(count)]
    )


def test_a_file_of_several_parts(hdfs_catalog, connect_to):
    db = connect_to(hdfs_catalog)
    rows = pa.table({"b": [np.random.default_rng(n).bytes(1 << 20) for n in range(10)]})
    db.run("CREATE TABLE t (b BINARY) TBLPROPERTIES ('file.compression' = 'none')")
    db.ingest("t", rows)
    assert sorted(db.query("SELECT * FROM t")["b"].to_pylist()) == sorted(rows["b"].to_pylist())


def test_a_name_service_fails_over(hdfs, connect_to, tmp_path, monkeypatch):
    service = {
        "dfs.nameservices": "cluster",
        "dfs.ha.namenodes.cluster": "down,up",
        "dfs.namenode.rpc-address.cluster.down": f"{HOST}:{free_port()}",
        "dfs.namenode.rpc-address.cluster.up": hdfs.address,
    }
    folder = uuid.uuid4().hex
    flags = [f"--conf=spark.hadoop.{key}={value}" for key, value in service.items()]
    connect_to({"warehouse": f"hdfs://cluster/{folder}"}, *flags).run(
        "CREATE TABLE t AS SELECT 1 AS n"
    )

    write_site(tmp_path / "conf/hdfs-site.xml", service)
    write_site(tmp_path / "conf/core-site.xml", {"fs.defaultFS": "hdfs://cluster"})
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path / "conf"))
    db = connect_to({"warehouse": f"hdfs:///{folder}"})
    assert (
        db.value("SELECT n FROM t")
        == db.value(f"SELECT n FROM paimon.`hdfs:///{folder}/default.db/t`")
        == 1
    )


def test_a_dead_cluster_and_a_user_without_rights(hdfs_catalog, connect_to, monkeypatch):
    db = connect_to({"warehouse": f"hdfs://{HOST}:{free_port()}/w"})
    with refused("hdfs://", "refused", code="IO"):
        db.run("SHOW TABLES")
    db.run("CREATE TABLE paimon.default.t (n INT)")

    connect_to(hdfs_catalog).run("CREATE TABLE t AS SELECT 1 AS n")
    monkeypatch.setenv("HADOOP_USER_NAME", "visitor")
    visitor = connect_to(hdfs_catalog)
    with refused("Permission denied", "visitor", code="UNAUTHORIZED"):
        visitor.run("INSERT INTO t VALUES (2)")
    assert visitor.rows("SELECT * FROM t") == [(1,)]
