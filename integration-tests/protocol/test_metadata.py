"""The metadata commands of Flight SQL."""

import pyarrow as pa
import pytest

from harness import refused
from harness.flight import command, read_schema


@pytest.fixture
def tables(db):
    db.run(
        "CREATE DATABASE sales",
        "CREATE TABLE a_b (id INT)",
        "CREATE TABLE axb (id INT)",
        "CREATE TABLE sales.Orders (region VARCHAR(8), id BIGINT,"
        " price DECIMAL(9, 2) COMMENT 'net', tags ARRAY<STRING>)"
        " TBLPROPERTIES ('primary-key' = 'id,region')",
    )


@pytest.fixture
def sql_info(raw):
    info = raw.metadata("CommandGetSqlInfo")
    return dict(zip(info["info_name"].to_pylist(), info["value"], strict=True))


def signature(schema):
    return ", ".join(f"{f.name} {f.type}{'' if f.nullable else '!'}" for f in schema)


TABLES = "catalog_name string, db_schema_name string, table_name string!, table_type string!"
FOREIGN_KEYS = (
    "pk_catalog_name string, pk_db_schema_name string, pk_table_name string!, "
    "pk_column_name string!, fk_catalog_name string, fk_db_schema_name string, "
    "fk_table_name string!, fk_column_name string!, key_sequence int32!, fk_key_name string, "
    "pk_key_name string, update_rule uint8!, delete_rule uint8!"
)


@pytest.mark.parametrize(
    ("name", "fields", "expected", "rows"),
    [
        ("Catalogs", {}, "catalog_name string!", 1),
        ("DbSchemas", {}, "catalog_name string, db_schema_name string!", 2),
        ("Tables", {}, TABLES, 3),
        ("Tables", {"include_schema": True}, TABLES + ", table_schema binary!", 3),
        ("TableTypes", {}, "table_type string!", 2),
        ("ImportedKeys", {"table": "axb"}, FOREIGN_KEYS, 0),
        ("ExportedKeys", {"table": "axb"}, FOREIGN_KEYS, 0),
        ("CrossReference", {"pk_table": "axb", "fk_table": "a_b"}, FOREIGN_KEYS, 0),
    ],
)
def test_listings_have_the_reference_schemas(raw, tables, name, fields, expected, rows):
    result = raw.metadata(f"CommandGet{name}", **fields)
    assert (signature(result.schema), result.num_rows) == (expected, rows)
    assert raw.client.get_schema(command(f"CommandGet{name}", **fields)).schema == result.schema


def test_tables_are_filtered_and_ordered(raw, tables):
    def names(**fields):
        return raw.metadata("CommandGetTables", **fields)["table_name"].to_pylist()

    assert names() == names(catalog="PAIMON") == ["a_b", "axb", "Orders"]
    assert names(table_name_filter_pattern="a_b") == ["a_b", "axb"]
    assert names(table_name_filter_pattern="a\\_b") == ["a_b"]
    assert (
        names(table_name_filter_pattern="ord%")
        == names(db_schema_filter_pattern="s%")
        == ["Orders"]
    )
    assert names(table_types=["BASE TABLE"]) == names(table_types=["VIEW", "table"]) == names()
    assert names(table_types=["VIEW"]) == names(catalog="other") == names(catalog="") == []
    assert names(table_name_filter_pattern="a.*") == names(table_name_filter_pattern="'\\") == []


def test_a_table_schema_has_the_types_of_a_query_and_describes_its_columns(raw, tables):
    listing = raw.metadata(
        "CommandGetTables", table_name_filter_pattern="Orders", include_schema=True
    )
    schema = read_schema(listing["table_schema"][0].as_py())
    assert schema.types == raw.query("SELECT * FROM sales.orders").schema.types
    assert [field.nullable for field in schema] == [False, False, True, True]

    def values(key):
        return [field.metadata.get(b"ARROW:FLIGHT:SQL:" + key) for field in schema]

    assert values(b"TYPE_NAME") == [b"VARCHAR", b"BIGINT", b"DECIMAL", b"ARRAY"]
    assert values(b"PRECISION") == [b"8", b"19", b"9", None]
    assert values(b"REMARKS") == [None, None, b"net", None]
    assert values(b"TABLE_NAME") == [b"Orders"] * 4


def test_a_damaged_table_does_not_hide_the_others(raw, db, tables, warehouse):
    (warehouse / "default.db/axb/schema/schema-0").write_text("{")
    listing = raw.metadata("CommandGetTables", include_schema=True)
    assert [len(read_schema(s)) for s in listing["table_schema"].to_pylist()] == [1, 0, 4]
    with pytest.raises(Exception, match="schema-0"):
        db.connection.adbc_get_table_schema("axb")


def test_primary_keys_are_listed_in_key_order(raw, tables):
    keys = raw.metadata("CommandGetPrimaryKeys", db_schema="sales", table="orders")
    assert keys.select(["table_name", "column_name", "key_sequence"]).to_pydict() == {
        "table_name": ["Orders", "Orders"],
        "column_name": ["id", "region"],
        "key_sequence": [1, 2],
    }
    for table in ("axb", "missing", "Order_"):
        assert raw.metadata("CommandGetPrimaryKeys", table=table).num_rows == 0


def test_adbc_browses_everything(db, tables):
    [catalog] = db.connection.adbc_get_objects().read_all().to_pylist()
    columns = {
        (schema["db_schema_name"], table["table_name"]): len(table["table_columns"])
        for schema in catalog["catalog_db_schemas"]
        for table in schema["db_schema_tables"]
    }
    assert columns == {("default", "a_b"): 1, ("default", "axb"): 1, ("sales", "Orders"): 4}
    assert db.connection.adbc_get_table_types() == ["TABLE", "VIEW"]
    assert db.connection.adbc_get_info()["vendor_name"] == "paimon-flight"
    assert db.connection.adbc_get_table_schema("a_b").names == ["id"]
    with refused(code="NOT_FOUND"):
        db.connection.adbc_get_table_schema("missing")


def test_information_schema_agrees(db, tables):
    sql = "SELECT column_name FROM information_schema.columns WHERE table_schema = 'sales'"
    assert db.rows(f"{sql} ORDER BY ordinal_position") == [
        ("region",),
        ("id",),
        ("price",),
        ("tags",),
    ]


def test_sql_info_has_every_standard_key_and_no_other(raw, sql_info):
    assert list(sql_info) == [*range(12), 100, 101, *range(500, 577)]
    assert raw.metadata("CommandGetSqlInfo", info=[504, 9999])["value"].to_pylist() == ["`"]


def test_sql_info_has_the_integer_widths_that_drivers_assume(sql_info):
    def keys_of(data_type):
        return {key for key, scalar in sql_info.items() if scalar.value.type == data_type}

    assert keys_of(pa.int64()) == {503, 505, 507, *range(541, 556), *range(557, 563)}
    assert keys_of(pa.int32()) == {
        *(8, 100, 101, 522, 525, 526, 528, 533, 534, 535, 538, 540, 564),
        *range(567, 572),
    }
    assert [sql_info[key].as_py() for key in (8, 11, 563)] == [2, True, True]


def test_the_advertised_functions_exist(raw, sql_info):
    arguments = {
        "": "PI CURRENT_DATE CURRENT_TIMESTAMP NOW",
        "1, 2": "POWER COALESCE IFNULL NULLIF",
        "'a', 1": "LEFT RIGHT REPEAT SUBSTRING",
        "'a', 'a', 'b'": "REPLACE",
        "'year', now()": "DATE_PART DATE_TRUNC",
    }
    special = {name: text for text, names in arguments.items() for name in names.split()}
    for key, usual in [(509, "1"), (510, "'a'"), (511, "1"), (512, "'2024-01-01'")]:
        for name in sql_info[key].as_py():
            assert raw.value(f"SELECT {name}({special.get(name, usual)})") is not None, name


def test_the_advertised_types_can_be_created(raw, db):
    types = raw.metadata("CommandGetXdbcTypeInfo").to_pylist()
    suffixes = {"ARRAY": "<INT>", "MAP": "<INT, INT>", "STRUCT": "<a: INT>"}
    columns = [
        f"c{index} {t['type_name']}"
        + ("(9)" if t["create_params"] else suffixes.get(t["type_name"], ""))
        for index, t in enumerate(types)
    ]
    db.run(f"CREATE TABLE t ({', '.join(columns)})")
    sent = {
        field.metadata[b"ARROW:FLIGHT:SQL:TYPE_NAME"]
        for field in raw.query("SELECT * FROM t").schema
    }
    assert sent <= {t["type_name"].encode() for t in types}
    assert raw.metadata("CommandGetXdbcTypeInfo", data_type=-5)["type_name"].to_pylist() == [
        "BIGINT"
    ]
