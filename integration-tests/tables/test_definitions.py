"""CREATE TABLE, and the statements that show what it made."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from harness import refused

EVERYTHING = r"""
CREATE TABLE `odd name` (
  id BIGINT COMMENT 'it\'s \\ the key', `a``b` CHAR(3) DEFAULT 'x', v VARCHAR(9) NOT NULL,
  raw BINARY DEFAULT X'4142', fixed BINARY(4), d DECIMAL(20,2) DEFAULT -1.5, clock TIME(3),
  seen TIMESTAMP DEFAULT TIMESTAMP '2024-01-02 03:04:05', fine TIMESTAMP_NTZ(9),
  m MAP<STRING, ARRAY<STRUCT<`x y`: INT NOT NULL COMMENT 'deep', z: TIMESTAMP(3)>>>,
  bag MULTISET<INT>, ok BOOLEAN DEFAULT true)
PARTITIONED BY (day DATE DEFAULT '2024-05-01') COMMENT 'all of it'
TBLPROPERTIES ('primary-key' = 'id, DAY', bucket = 2, 'note' = 'a\'b')
"""


def stored_schema(warehouse, table):
    schema = json.loads((warehouse / "default.db" / table / "schema/schema-0").read_text())
    del schema["timeMillis"]
    return schema


def test_show_create_table_and_like_recreate_the_table(db, warehouse):
    db.run(EVERYTHING, "CREATE TABLE copy LIKE `odd name`")
    original = stored_schema(warehouse, "odd name")
    statement = db.value("SHOW CREATE TABLE `odd name`")
    db.run("DROP TABLE `odd name`", "SET TIME ZONE 'Asia/Tokyo'", statement)
    assert stored_schema(warehouse, "odd name") == original
    assert stored_schema(warehouse, "copy") == original


def test_java_opens_the_table_with_the_same_schema(db, java, warehouse):
    db.run(EVERYTHING)
    assert java.read("odd name") == []
    assert java.schema("odd name")["fields"] == stored_schema(warehouse, "odd name")["fields"]


def test_defaults_mean_the_same_to_java(db, java):
    db.run("""CREATE TABLE t (id INT, s STRING DEFAULT 'a b', n DECIMAL(4,1) DEFAULT -2,
              d DATE DEFAULT DATE '2024-02-29', at TIMESTAMP DEFAULT '2024-01-02 03:04:05')""")
    db.run("SET TIME ZONE 'Asia/Tokyo'", "INSERT INTO t (id) VALUES (1)")
    db.run("INSERT INTO t VALUES (2, NULL, NULL, NULL, NULL)")
    java.write("t", [(3, None, None, None, None)])
    defaults = ("a b", Decimal(-2), date(2024, 2, 29), datetime(2024, 1, 2, 3, 4, 5, tzinfo=UTC))
    assert db.rows("SELECT * FROM t ORDER BY id") == [(n, *defaults) for n in (1, 2, 3)]


def test_a_bad_definition_names_its_fault_and_leaves_nothing(db, warehouse):
    faults = {
        "(a INT, A INT)": "two columns",
        "(a STRUCT<x: INT, X: INT>)": "two columns",
        "(a STRNG)": "`STRING`",
        "(a DECIMAL(5,6))": "scale",
        "(rowkind INT)": "reserved",
        "(a INT DEFAULT 'x')": "DEFAULT",
        "(a CHAR(1) DEFAULT 'xy')": "too long",
        "(a DATE DEFAULT current_date())": "literal",
        "(a INT) AS SELECT 1": "columns from the query",
        "AS SELECT NULL AS a": "CAST",
        "(a INT) PARTITIONED BY (days(a))": "transform",
        "(a INT, b BINARY) PARTITIONED BY (b)": "partition.legacy-name",
        "(a INT, b ARRAY<INT>) PARTITIONED BY (b)": "partition key",
        "(a INT) USING csv": "USING csv",
        "(a INT) LOCATION '/tmp/x'": "LOCATION",
        "(a INT) CLUSTERED BY (a) INTO 2 BUCKETS": "bucket-key",
        "(a INT) TBLPROPERTIES ('path' = '/tmp/x')": "path",
        "(a INT) TBLPROPERTIES ('primary_key' = 'a')": "'primary-key'",
        "(a INT) TBLPROPERTIES ('primary-key' = 'a,a')": "twice",
        "(a INT) TBLPROPERTIES ('k' = '1', 'k' = '2')": "twice",
        "(a INT) TBLPROPERTIES ('write-buffer-size' = '1.5 GB')": "256 MB",
        "(a INT) TBLPROPERTIES ('snapshot.time-retained' = '1 week')": "7 d",
        "(a INT) TBLPROPERTIES ('snapshot.num-retained.max' = '5')": "num-retained.min",
        "(a INT) TBLPROPERTIES ('file.compression' = 'rar')": "rar",
        "(a INT) TBLPROPERTIES ('manifest.compression' = 'rar')": "rar",
        "(a INT) TBLPROPERTIES ('data-file.path-directory' = '../u')": "inside the table",
        "(a INT) TBLPROPERTIES ('fields.b.stats-mode' = 'full')": "`b`",
        "(a TIMESTAMP(9)) TBLPROPERTIES ('file.format' = 'avro')": "avro",
    }
    for definition, words in faults.items():
        with refused(words):
            db.run(f"CREATE TABLE t {definition}")
    assert list((warehouse / "default.db").iterdir()) == []


def test_describe_and_show(db, warehouse):
    db.run(
        "CREATE TABLE Visits (id INT COMMENT 'key', PRIMARY KEY (id, p) NOT ENFORCED) "
        "PARTITIONED BY (p STRING) COMMENT 'pages' OPTIONS ('target-file-size' '64 MB')",
        "CREATE TABLE other (a INT)",
    )
    location = str(warehouse / "default.db/Visits")
    details = {name: value for name, value, _ in db.rows("DESC EXTENDED visits")}
    assert (details["Comment"], details["Location"]) == ("pages", location)
    assert db.rows("SHOW TBLPROPERTIES visits") == [
        ("path", location),
        ("primary-key", "id,p"),
        ("target-file-size", "64 MB"),
    ]
    assert dict(db.rows("DESCRIBE visits ID"))["comment"] == "key"
    assert db.rows("DESCRIBE `visits$options`") == [
        ("key", "string", None),
        ("value", "string", None),
    ]
    assert db.rows("SHOW TABLES LIKE 'v*i*S|none'") == [("default", "Visits", False)]
    assert db.rows("SHOW CATALOGS") == [("paimon",)]


def test_information_schema(db):
    db.run(
        "CREATE DATABASE d",
        "CREATE TABLE plain (a INT)",
        "CREATE TABLE d.t (n DECIMAL(5,2), s VARCHAR(7)) TBLPROPERTIES ('primary-key' = 's,n')",
    )
    assert db.rows("SELECT schema_name FROM information_schema.schemata") == [("d",), ("default",)]
    assert db.rows("SELECT table_schema, table_name FROM paimon.INFORMATION_SCHEMA.TABLES") == [
        ("d", "t"),
        ("default", "plain"),
    ]
    assert db.rows("""
        SELECT c.column_name, data_type, is_nullable, numeric_scale, character_maximum_length
        FROM information_schema.table_constraints t
        JOIN information_schema.key_column_usage k USING (constraint_schema, constraint_name)
        JOIN information_schema.columns c
          ON c.table_name = k.table_name AND c.column_name = k.column_name
        WHERE constraint_type = 'PRIMARY KEY' ORDER BY k.ordinal_position""") == [
        ("s", "varchar(7)", "NO", None, 7),
        ("n", "decimal(5,2)", "NO", 2, None),
    ]


@pytest.mark.parametrize("legacy", ["true", "false"])
def test_java_finds_our_partitions_of_every_type(db, java, legacy):
    values = {
        "STRING": ["'a/b=c%'", "' '", "''", "'\u00a0'", "'東京 {x}'", "NULL"],
        "CHAR(3)": ["'a'"],
        "BOOLEAN": ["true"],
        "TINYINT": ["-128"],
        "FLOAT": ["0.1", "1e10"],
        "DOUBLE": ["1", "1e-4", "9999999", "1.25e7"],
        "DECIMAL(30,18)": ["0", "-0.000000000000000001", "1.5"],
        "DATE": ["DATE '1969-12-31'", "DATE '0001-01-01'"],
        "TIMESTAMP_NTZ(3)": [
            "TIMESTAMP_NTZ '2024-01-01 00:00:00'",
            "TIMESTAMP_NTZ '1969-01-01 10:20:00.12'",
        ],
        "TIMESTAMP": ["TIMESTAMP '2024-01-01 10:20:30'", "TIMESTAMP '2024-01-01 10:20:00.0001'"],
    }
    for number, (kind, literals) in enumerate(values.items()):
        rows = ", ".join(f"({row}, {literal})" for row, literal in enumerate(literals))
        db.run(
            f"CREATE TABLE t{number} (id INT, p {kind}) PARTITIONED BY (p) "
            f"TBLPROPERTIES ('partition.legacy-name' = '{legacy}')",
            f"INSERT INTO t{number} VALUES {rows}",
        )
        assert sorted(java.read(f"t{number}")) == db.rows(f"SELECT * FROM t{number} ORDER BY id")
        assert len(db.rows(f"SHOW PARTITIONS t{number}")) == len(literals), kind
