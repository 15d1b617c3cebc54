"""The system tables beyond snapshots, schemas, options, tags and files, and the `sys` database."""

import json

import pytest

from harness import refused

NAMES = (
    "manifests partitions buckets table_indexes aggregation_fields consumers statistics ro binlog"
)
AGGREGATION = {"merge-engine": "aggregation", "fields.n.aggregate-function": "sum"}


@pytest.mark.parametrize(
    "options", [{"bucket": 2, "changelog-producer": "input"}, {"deletion-vectors.enabled": True}]
)
def test_they_equal_those_of_java(db, java_release, warehouse, options):
    java = java_release("1.2.0")
    java.create("t", "p STRING, id INT, n BIGINT", ["p", "id"], ["p"], AGGREGATION | options)
    java.write("t", [("ab"[n % 2], n, n) for n in range(200)])
    java.compact("t")
    java.write("t", [("a", 2, 10), ("c", 1, 1)])

    folder = warehouse / "default.db/t"
    latest = folder / f"snapshot/snapshot-{(folder / 'snapshot/LATEST').read_text()}"
    snapshot = json.loads(latest.read_text())
    column = {"colId": 1, "distinctCount": 200, "min": "0", "max": "199", "nullCount": 0}
    statistics = {"snapshotId": 1, "schemaId": 0, "mergedRecordCount": 201, "mergedRecordSize": 9}
    for name, content in {
        "consumer/consumer-etl": {"nextSnapshot": 2},
        "statistics/stat-0": statistics | {"colStats": {"id": column}},
        latest: snapshot | {"statistics": "stat-0"},
    }.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))

    for name in NAMES.split():
        ours = db.query(f"SELECT * FROM `t${name}`").to_pylist()
        assert sorted(ours, key=str) == sorted(java.records(f"t${name}"), key=str), name


def test_a_filter_spares_reading_the_other_files(db, rows, warehouse):
    db.run("CALL sys.create_tag('t', 'a', 1)", "CALL sys.create_tag('t', 'b', 2)")
    for damaged in ["snapshot/snapshot-1", "tag/tag-a"]:
        (warehouse / "default.db/t" / damaged).write_text("{")
    assert rows("(SELECT snapshot_id FROM `t$snapshots` WHERE snapshot_id > 1)") == [(2,), (3,)]
    assert rows("(SELECT snapshot_id FROM `t$tags` WHERE tag_name IN ('b', 'c'))") == [(2,)]
    assert db.value("SELECT count(*) FROM `t$files` WHERE `partition` = '{}' AND level = 0") == 3
    with refused("snapshot-1", code="IO"):
        rows("`t$snapshots`")


def test_the_sys_database(db, rows, warehouse):
    tables = db.query("SHOW TABLES IN sys")["tableName"].to_pylist()
    assert tables == ["all_table_options", "catalog_options", "queries", "sessions", "table_health"]
    assert rows("sys.all_table_options WHERE key = 'bucket'") == [("default", "t", "bucket", "1")]
    assert rows("paimon.SYS.catalog_options") == [("warehouse", str(warehouse.resolve()))]
    assert [row[0] for row in db.rows("DESCRIBE sys.catalog_options")] == ["key", "value"]
    with refused("catalog_options", code="NOT_FOUND"):
        rows("sys.catalog_option")


def test_filters_spare_manifests_consumers_and_other_tables(db, warehouse, start_server):
    db.run(
        "CREATE TABLE t (p STRING, id INT) PARTITIONED BY (p)"
        " TBLPROPERTIES ('primary-key' = 'p,id', 'bucket' = '2', 'write-only' = 'true')",
        "INSERT INTO t SELECT 'a', id FROM range(9)",
        "CALL sys.compact('t')",
        "CALL sys.reset_consumer('t', 'good', 1)",
        "CREATE TABLE broken (id INT)",
    )
    folder = warehouse / "default.db/t"
    older = set(folder.glob("manifest/*"))
    db.run("INSERT INTO t VALUES ('b', 1)")
    other_bucket = 1 - db.value("SELECT bucket FROM `t$files` WHERE `partition` = '{b}'")
    [newest] = [p for p in set(folder.glob("manifest/*")) - older if "list" not in p.name]
    for path in [
        newest,
        folder / "consumer/consumer-bad",
        folder.parent / "broken/schema/schema-0",
    ]:
        path.write_text("damaged")
    with start_server().connect() as cold:
        for relation, condition, count in [
            ("`t$files`", "level > 0", 2),
            ("`t$files`", "`partition` LIKE '%a%'", 2),
            ("`t$buckets`", f"bucket = {other_bucket}", 1),
            ("`t$partitions`", "`partition` = '{a}'", 1),
            ("`t$consumers`", "consumer_id = 'good'", 1),
            ("sys.all_table_options", "table_name = 't' AND key = 'bucket'", 1),
        ]:
            assert len(cold.rows(f"SELECT * FROM {relation} WHERE {condition}")) == count
            with pytest.raises(Exception, match="manifest-|consumer-bad|schema-0"):
                cold.rows(f"SELECT * FROM {relation}")
