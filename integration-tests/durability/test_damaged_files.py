"""A damaged or missing file gives an error that names it, never a short result."""

import json
import random

import pyarrow as pa
import pytest
from adbc_driver_manager import Error

ROWS = 2000
SCAN = "SELECT * FROM t ORDER BY id"
DAMAGE = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "cut in half": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "noise": lambda path: path.write_bytes(random.Random(0).randbytes(path.stat().st_size)),
}


@pytest.fixture
def make_table(start_server, warehouse):
    """Three commits by a server that is gone afterwards, so that nothing is cached."""

    def make(properties):
        server = start_server()
        with server.connect() as client:
            client.run(f"CREATE TABLE t (id BIGINT, v STRING) TBLPROPERTIES ({properties})")
            for commit in range(3):
                ids = range(commit * ROWS // 2, commit * ROWS // 2 + ROWS)
                client.ingest("t", pa.table({"id": ids, "v": [f"{commit} {id}" for id in ids]}))
        server.kill()
        return warehouse / "default.db/t"

    return make


def first(directory, pattern):
    return min(directory.glob(pattern), key=lambda path: path.stat().st_mtime_ns)


def manifest_list(table, field):
    return table / "manifest" / json.loads((table / "snapshot/snapshot-3").read_text())[field]


def assert_fails_until_repaired(start_server, path, damage, sql=SCAN):
    original = path.read_bytes()
    damage(path)
    with start_server().connect() as client:
        with pytest.raises(Error, match=path.name):
            client.query(sql)
        path.write_bytes(original)
        client.query(sql)
        assert client.value("SELECT count(DISTINCT id) FROM t") == 2 * ROWS


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("file_format", ["parquet", "orc", "avro"])
@pytest.mark.parametrize("key", ["", ", 'primary-key' = 'id'"], ids=["append", "primary key"])
def test_data_file(make_table, start_server, key, file_format, damage):
    table = make_table(f"'file.format' = '{file_format}'{key}")
    assert_fails_until_repaired(start_server, first(table, "bucket-0/data-*"), DAMAGE[damage])


METADATA = {
    "manifest": lambda table: first(table, "manifest/manifest-????????-*"),
    "base manifest list": lambda table: manifest_list(table, "baseManifestList"),
    "delta manifest list": lambda table: manifest_list(table, "deltaManifestList"),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("file", METADATA)
def test_manifests(make_table, start_server, file, damage):
    table = make_table("'primary-key' = 'id'")
    assert_fails_until_repaired(start_server, METADATA[file](table), DAMAGE[damage])


@pytest.mark.parametrize("file", [*METADATA, "data"])
def test_an_avro_file_cut_after_its_header_is_not_read_as_empty(make_table, start_server, file):
    table = make_table("'file.format' = 'avro'")
    path = first(table, "bucket-0/data-*") if file == "data" else METADATA[file](table)

    def cut(path):
        # The header ends with the same 16 bytes as each block, so what is left is valid Avro.
        content = path.read_bytes()
        path.write_bytes(content[: content.index(content[-16:]) + 16])

    assert_fails_until_repaired(start_server, path, cut)


@pytest.mark.parametrize("damage", [name for name in DAMAGE if name != "missing"])
@pytest.mark.parametrize("file", ["snapshot/snapshot-3", "schema/schema-0"])
def test_snapshot_and_schema(make_table, start_server, file, damage):
    table = make_table("'primary-key' = 'id'")
    assert_fails_until_repaired(start_server, table / file, DAMAGE[damage])


def test_the_missing_schema_of_old_files(make_table, start_server):
    table = make_table("'primary-key' = 'id'")
    with start_server().connect() as client:
        client.run("ALTER TABLE t ADD COLUMN w INT")
    assert_fails_until_repaired(start_server, table / "schema/schema-0", DAMAGE["missing"])


@pytest.mark.parametrize("damage", ["missing", "empty", "cut in half"])
@pytest.mark.parametrize("pattern", ["index/index-*", "manifest/index-manifest-*"])
def test_a_damaged_hash_index_stops_a_write_from_doubling_keys(
    make_table, start_server, pattern, damage
):
    table = make_table("'primary-key' = 'id'")
    newest = max(table.glob(pattern), key=lambda path: path.stat().st_mtime_ns)
    assert_fails_until_repaired(
        start_server, newest, DAMAGE[damage], "INSERT INTO t VALUES (1, '')"
    )


@pytest.mark.parametrize("file_format", ["parquet", "orc", "avro"])
def test_a_data_file_swapped_for_a_shorter_one(make_table, start_server, file_format):
    table = make_table(f"'file.format' = '{file_format}'")
    victim = first(table, "bucket-0/data-*")
    with start_server().connect() as client:
        client.run(
            f"CREATE TABLE short TBLPROPERTIES ('file.format' = '{file_format}')"
            " AS SELECT * FROM t LIMIT 1"
        )
    shorter = first(table.with_name("short"), "bucket-0/data-*").read_bytes()
    assert_fails_until_repaired(start_server, victim, lambda path: path.write_bytes(shorter))


@pytest.mark.parametrize("hint", [None, "", "1", "99", "x"])
def test_snapshot_hints_are_only_hints(make_table, start_server, hint):
    table = make_table("'primary-key' = 'id'")
    for name in ("LATEST", "EARLIEST"):
        path = table / "snapshot" / name
        path.unlink(missing_ok=True) if hint is None else path.write_text(hint)
    with start_server().connect() as client:
        assert client.value("SELECT count(*) FROM t") == 2 * ROWS
        client.run("INSERT INTO t VALUES (-1, 'new')")
        assert client.value("SELECT count(*) FROM t") == 2 * ROWS + 1
    assert (table / "snapshot/snapshot-4").exists()


def test_one_damaged_table_does_not_hide_the_others(make_table, start_server):
    DAMAGE["noise"](make_table("'primary-key' = 'id'") / "schema/schema-0")
    with start_server().connect() as client:
        client.run("CREATE TABLE other (id INT)")
        [catalog] = (
            client.connection.adbc_get_objects(db_schema_filter="default").read_all().to_pylist()
        )
        [database] = catalog["catalog_db_schemas"]
        assert "other" in [table["table_name"] for table in database["db_schema_tables"]]
        client.run("DROP TABLE t")
        assert client.query("SHOW TABLES").num_rows == 1
