"""Plain Parquet and ORC tables, laid out as Hive and Spark lay them out."""

import datetime as dt
import json
from decimal import Decimal

import pyarrow as pa
import pytest
from hmsclient.genthrift.hive_metastore import ttypes
from pyarrow import orc, parquet

from harness import refused

IO = "org.apache.hadoop.hive.ql.io"
FORMATS = {
    "parquet": (f"{IO}.parquet.MapredParquetInputFormat", f"{IO}.parquet.serde.ParquetHiveSerDe"),
    "orc": (f"{IO}.orc.OrcInputFormat", f"{IO}.orc.OrcSerde"),
    "text": (
        "org.apache.hadoop.mapred.TextInputFormat",
        "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe",
    ),
    "hudi": (
        "org.apache.hudi.hadoop.HoodieParquetInputFormat",
        f"{IO}.parquet.serde.ParquetHiveSerDe",
    ),
}
both_formats = pytest.mark.parametrize("kind", ["parquet", "orc"])


def write(path, kind, rows, metadata=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pa.table(rows).replace_schema_metadata(metadata)
    if kind == "orc":
        orc.write_table(table, path)
    else:
        parquet.write_table(table, path, use_deprecated_int96_timestamps=True)


def fields(columns):
    return [ttypes.FieldSchema(name, kind) for name, kind in columns.items()]


def descriptor(kind, columns, location):
    reader, serde = FORMATS[kind]
    serde = ttypes.SerDeInfo(serializationLib=serde, parameters={})
    return ttypes.StorageDescriptor(
        fields(columns), f"file:{location}", reader, "", serdeInfo=serde
    )


@pytest.fixture
def db(connect, metastore):
    return connect(None, "--conf", f"spark.hadoop.hive.metastore.uris={metastore.uri}")


@pytest.fixture
def create(db, metastore, database, tmp_path):
    """Enters a table in the folder of its name, and gives that name in full."""

    def enter(name, kind, columns, keys=None, partitions=(), parameters=None, folder=None):
        location = tmp_path / (folder or name)
        table = ttypes.Table(name, database, sd=descriptor(kind, columns, location))
        table.tableType, table.partitionKeys = "EXTERNAL_TABLE", fields(keys or {})
        table.parameters = {"EXTERNAL": "TRUE", **(parameters or {})}
        with metastore.client() as client:
            client.create_table(table)
            for values, stored_as, location in partitions:
                where = descriptor(stored_as, columns, location)
                client.add_partitions(
                    [ttypes.Partition(values, database, name, sd=where, parameters={})]
                )
        return f"spark_catalog.{database}.{name}"

    return enter


@both_formats
def test_every_type_moves_into_paimon(db, create, tmp_path, kind):
    end = (
        dt.datetime(9999, 12, 31, 23, 59, 59, 999999, dt.UTC)
        if kind == "parquet"
        else dt.datetime(2024, 1, 2, tzinfo=dt.UTC)
    )
    instant = pa.timestamp("us", "UTC")
    columns = {
        "b": ("boolean", pa.bool_(), True),
        "t": ("tinyint", pa.int8(), -8),
        "i": ("bigint", pa.int64(), 2**40),
        "f": ("float", pa.float32(), 1.5),
        "n": ("decimal(20,2)", pa.decimal128(20, 2), Decimal("12.34")),
        "s": ("varchar(5)", pa.string(), "é"),
        "y": ("binary", pa.binary(), b"\xff"),
        "d": ("date", pa.date32(), dt.date(1, 1, 1)),
        "ts": ("timestamp", instant, end),
        "a": ("array<timestamp>", pa.list_(instant), [end, None]),
        "m": ("map<string,int>", pa.map_(pa.string(), pa.int32()), [("k", 1)]),
        "r": ("struct<x:int>", pa.struct([("x", pa.int32())]), {"x": 7}),
    }
    rows = {name: pa.array([value, None], arrow) for name, (_, arrow, value) in columns.items()}
    write(tmp_path / "t/000000_0", kind, rows)
    name = create("t", kind, {name: hive for name, (hive, *_) in columns.items()})
    db.run(f"CREATE TABLE moved AS SELECT * FROM {name}")
    expected = [tuple(value for *_, value in columns.values()), (None,) * len(columns)]
    assert db.rows(f"SELECT * FROM {name}") == db.rows("SELECT * FROM moved") == expected
    assert db.value(f"SELECT count(*) FROM {name} WHERE ts > '2020-01-01' AND i > 5") == 1
    assert ("Provider", kind, "") in db.rows(f"DESCRIBE EXTENDED {name}")


@both_formats
def test_files_differ_from_the_table_and_from_each_other(db, create, tmp_path, kind):
    folder, small = tmp_path / "t", pa.array([1], pa.int32())
    write(folder / "a", kind, {"extra": [0], "R": [{"Y": "y", "gone": 1}], "ID": small})
    write(folder / "HIVE_UNION_SUBDIR_1/b", kind, {"id": [2], "c": ["x"]})
    write(folder / "c", kind, {"_col0": [3], "_col1": ["z"]})
    write(folder / "no_rows", kind, {"id": small.slice(0, 0)})
    for hidden in ("_SUCCESS", ".a.crc", "_temporary/0/a", ".hive-staging/a", "a._COPYING_"):
        write(folder / hidden, kind, {"id": [99]})
    (folder / "empty").touch()
    name = create("t", kind, {"id": "bigint", "c": "char(2)", "r": "struct<x:int,y:string>"})
    expected = [(1, None, {"x": None, "y": "y"}), (2, "x ", None), (3, "z ", None)]
    for _ in range(3):
        assert db.rows(f"SELECT * FROM {name} ORDER BY id") == expected
    assert db.rows(f"SELECT id FROM {name} WHERE c IS NULL OR c = 'z' ORDER BY id") == [(1,), (3,)]
    write(folder / "c", kind, {"_col0": [4], "_col1": ["z"]})
    assert db.value(f"SELECT max(id) FROM {name}") == 4
    write(folder / "c", kind, {"id": ["text"]})
    with refused("column `id`", str(folder / "c")):
        db.run(f"SELECT * FROM {name}")
    (folder / "c").write_text("not a data file")
    with pytest.raises(Exception, match=str(folder / "c")):
        db.run(f"SELECT * FROM {name}")


def test_partitions_come_from_the_metastore(db, create, tmp_path):
    partitions = [
        (["2024-03-01", "a/b=%"], "parquet", tmp_path / "t/one"),
        (["__HIVE_DEFAULT_PARTITION__", "c"], "orc", tmp_path / "elsewhere"),
        (["2024-03-03", "c"], "parquet", tmp_path / "t/empty"),
        (["2024-03-04", "text"], "text", tmp_path / "t/text"),
    ]
    write(partitions[0][2] / "0", "parquet", {"id": [1]})
    write(partitions[1][2] / "0", "orc", {"id": [2]})
    write(tmp_path / "t/day=2024-03-05/p=unlisted/0", "parquet", {"id": [3]})
    name = create("t", "parquet", {"id": "bigint"}, {"day": "date", "p": "string"}, partitions)
    rows = db.rows(f"SELECT * FROM {name} WHERE p <> 'text' ORDER BY id")
    assert rows == [(1, dt.date(2024, 3, 1), "a/b=%"), (2, None, "c")]
    assert db.value(f"SELECT id FROM {name} WHERE day IS NULL") == 2
    with refused("TextInputFormat", "2024-03-04"):
        db.run(f"SELECT * FROM {name}")


def test_two_tables_share_a_folder(db, create, tmp_path):
    write(tmp_path / "t/0", "orc", {"a": [1], "b": [2]})
    one = create("t", "orc", {"a": "bigint"})
    other = create("u", "orc", {"b": "bigint"}, folder="t")
    assert db.rows(f"SELECT * FROM {one} UNION ALL SELECT * FROM {other} ORDER BY 1") == [
        (1,),
        (2,),
    ]


def test_spark_keeps_its_own_schema_and_once_had_another_calendar(db, create, tmp_path):
    types = {"Day": "date", "At": "timestamp_ntz"}
    schema = json.dumps(
        {"fields": [{"name": n, "type": t, "metadata": {}} for n, t in types.items()]}
    )
    parts = {f"spark.sql.sources.schema.part.{n}": schema[n * 60 : n * 60 + 60] for n in range(3)}
    julian_year_one = pa.array([-719164], pa.date32())
    marks = {
        "org.apache.spark.sql.parquet.row.metadata": schema,
        "org.apache.spark.version": "2.4.8",
    }
    write(
        tmp_path / "t/0",
        "parquet",
        {"Day": julian_year_one, "At": [dt.datetime(2024, 1, 2)]},
        marks,
    )
    parameters = {"spark.sql.sources.provider": "parquet", **parts}
    name = create("t", "text", {"col": "array<string>"}, parameters=parameters)
    result = db.query(f"SELECT * FROM {name} WHERE day = '0001-01-01'")
    assert result.to_pylist() == [{"Day": dt.date(1, 1, 1), "At": dt.datetime(2024, 1, 2)}]


def test_other_tables_and_all_changes_are_refused(db, create, database, tmp_path):
    columns = {"id": "bigint"}
    db.run("CREATE TABLE ours (id INT)")
    for name, words in [
        (create("text", "text", columns), "LazySimpleSerDe"),
        (create("hudi", "hudi", columns), "Hoodie"),
        (
            create("delta", "parquet", columns, parameters={"spark.sql.sources.provider": "delta"}),
            "delta",
        ),
        (create("ice", "parquet", columns, parameters={"table_type": "ICEBERG"}), "ICEBERG"),
        (create("odd", "orc", {"u": "uniontype<int,string>"}), "uniontype"),
        (f"spark_catalog.{database}.ours", "Paimon table"),
    ]:
        with refused(words):
            db.run(f"SELECT * FROM {name}")
    write(tmp_path / "t/0", "parquet", {"id": [1]})
    name = create("t", "parquet", columns)
    for sql in (
        f"INSERT INTO {name} VALUES (2)",
        f"DELETE FROM {name}",
        f"TRUNCATE TABLE {name}",
        f"ALTER TABLE {name} ADD COLUMN v INT",
        f"ALTER TABLE {name} CREATE TAG x",
        f"DROP TABLE {name}",
        f"CREATE TABLE {name}2 (id INT)",
        f"CALL sys.remove_orphan_files('{name}')",
    ):
        with refused("read-only"):
            db.run(sql)
    with refused("no versions"):
        db.run(f"SELECT * FROM {name} VERSION AS OF 1")
    with refused("no change feed"):
        db.run(f"SELECT * FROM paimon_changes('{name}')")
    with refused("spark_catalog", code="NOT_FOUND"):
        db.run("DROP TABLE t")
    with refused("not a Paimon table"):
        db.run(f"DROP DATABASE {database} CASCADE")
    assert db.rows("SHOW TABLES") == [(database, "ours", False)]
    assert [path.name for path in (tmp_path / "t").iterdir()] == ["0"]


def test_an_acid_table_is_refused(db, metastore, database, tmp_path):
    storage = descriptor("orc", {"id": "int"}, tmp_path)
    storage.outputFormat, storage.location = f"{IO}.orc.OrcOutputFormat", None
    storage.bucketCols, storage.numBuckets = ["id"], 1
    table = ttypes.Table("t", database, sd=storage, tableType="MANAGED_TABLE", partitionKeys=[])
    table.parameters = {"transactional": "true"}
    if not metastore.version.startswith("2."):
        # The full kind needs classes that a standalone metastore lacks.
        table.parameters["transactional_properties"] = "insert_only"
    metastore.create_transactional(table)
    with refused("ACID"):
        db.run(f"SELECT * FROM spark_catalog.{database}.t")
    assert db.rows("SHOW TABLES") == []


def test_the_generic_catalog_has_both_kinds(start_server, create, metastore, database, tmp_path):
    write(tmp_path / "t/0", "orc", {"id": [1]})
    create("t", "orc", {"id": "bigint"})
    generic = "spark.sql.catalog.spark_catalog=org.apache.paimon.spark.SparkGenericCatalog"
    server = start_server(
        "--conf", generic, "--conf", f"spark.hadoop.hive.metastore.uris={metastore.uri}"
    )
    with server.connect() as db:
        db.run(f"USE spark_catalog.{database}", "CREATE TABLE u AS SELECT id + 1 AS id FROM t")
        assert db.rows("SELECT * FROM t, u") == [(1, 2)]
        assert [name for _, name, _ in db.rows("SHOW TABLES")] == ["t", "u"]
