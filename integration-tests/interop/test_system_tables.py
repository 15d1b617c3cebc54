"""System tables, tags and statistics, against what Java makes of the same files."""

import datetime as dt
from decimal import Decimal

import pytest

COLUMNS = "day DATE, id INT, note STRING, price DECIMAL(20,2), at TIMESTAMP(6), x DOUBLE"
DAY = dt.date(2024, 2, 29)
ROWS = [
    (DAY, 1, "a note that is longer than sixteen", Decimal("-1.50"), dt.datetime(2024, 1, 1), 1e10),
    (DAY, 2, None, Decimal("2.25"), dt.datetime(1969, 12, 31, 23, 59, 58, 5), 0.5),
]


def insert(db, table):
    for row in ROWS:
        db.rows(f"INSERT INTO {table} VALUES (?, ?, ?, ?, ?, ?)", row)


def comparable(records):
    """Java's paths are URIs, and it holds a tag's creation time to the nanosecond."""

    def clean(name, value):
        if name == "create_time" and value:
            return value.replace(microsecond=0).isoformat()[:19]
        return value.removeprefix("file:") if name == "file_path" else value

    return sorted(([(name, clean(name, v)) for name, v in row.items()] for row in records), key=str)


@pytest.mark.parametrize("primary_key", [(), ("day", "id")], ids=["append", "keyed"])
def test_system_tables_equal_those_of_java(db, java_release, primary_key):
    java = java_release("1.2.0")
    java.create("t", COLUMNS, primary_key=primary_key, partition_by=["day"])
    java.write("t", ROWS)
    java.tag("t", "theirs", 1)
    insert(db, "t")
    db.run(
        "ALTER TABLE t RENAME COLUMN note TO Remark",
        "ALTER TABLE t ADD COLUMN extra ARRAY<INT> COMMENT 'new'",
        "ALTER TABLE t SET TBLPROPERTIES ('fields.x.stats-mode' = 'none')",
        "INSERT INTO t (day, id) VALUES (DATE '1969-12-31', 3)",
        "CALL sys.create_tag(table => 't', tag => 'ours', snapshot => 2)",
        "CALL sys.create_tag(table => 't', tag => 'brief', time_retained => '90500 ms')",
    )
    for name in ["snapshots", "schemas", "options", "tags", "files"]:
        ours = db.query(f"SELECT * FROM `t${name}`").to_pylist()
        theirs = java.records(f"t${name}")
        assert comparable(ours) == comparable(theirs), name
    assert sorted(java.read("t", options={"scan.tag-name": "ours"})) == sorted(
        db.rows("SELECT * FROM t VERSION AS OF 'ours'")
    )


@pytest.mark.parametrize("mode", ["truncate(16)", "truncate(1)", "full", "counts", "none"])
def test_our_statistics_equal_those_of_java(db, java_release, mode):
    java = java_release("1.2.0")
    for table in ["ours", "theirs"]:
        java.create(table, COLUMNS, primary_key=["id"], options={"metadata.stats-mode": mode})
    java.write("theirs", ROWS)
    db.run("INSERT INTO ours SELECT * FROM theirs")
    names = ["min_key", "max_key", "null_value_counts", "min_value_stats", "max_value_stats"]
    names += ["min_sequence_number", "max_sequence_number", "deleteRowCount", "file_source"]
    ours, theirs = (java.records(f"{table}$files")[0] for table in ["ours", "theirs"])
    assert [ours[name] for name in names] == [theirs[name] for name in names]
