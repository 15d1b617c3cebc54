"""`paimon-flight load`."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

PEOPLE = "id BIGINT, zip STRING, name STRING, price DOUBLE, day DATE"
CLEAN = 'id,zip,name,price,day\n1,01234,"Zoë, ""Z""",1.5,2024-12-31\n2,99999,,1234.25,2024-01-02\n'
CLEAN_ROWS = [
    (1, "01234", 'Zoë, "Z"', 1.5, date(2024, 12, 31)),
    (2, "99999", None, 1234.25, date(2024, 1, 2)),
]
GERMAN = (
    'id;zip;name;price;day;;\r\n1;01234;"Zoë, ""Z""";1,5;31.12.2024;;\r\n;;;;;;\r\n'
    "2;99999;;1.234,25;02.01.2024;;\r\n"
)
AMERICAN = (
    'ID, Zip ,NAME,Price,Day\r\n1,01234,"Zoë, ""Z""",1.5,12/31/2024\r\n\r\n'
    '2,99999,,"1,234.25",1/2/2024'
)
TABS = 'id\tzip\tname\tprice\tday\r\n1\t01234\tZoë, "Z"\t1.5\t31/12/2024\r\n'
SAVED = {
    "clean": CLEAN.encode(),
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "german": GERMAN.encode("utf-8-sig"),
    "sep line": f"sep=;\r\n{GERMAN}".encode(),
    "american": AMERICAN.encode(),
    "unicode text": f"{TABS}2\t99999\t\t1234.25\t02/01/2024\r\n".encode("utf-16"),
}


@pytest.fixture
def load(cli, tmp_path):
    """Writes `content` to a file and loads it into table t."""

    def run(content, *flags, name="in.csv", code=0):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return cli("load", name, "--table", "t", *flags, code=code).err

    return run


def files_in(directory):
    return sorted(path for path in directory.rglob("*") if path.is_file())


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_csv_as_people_save_it(load, db, content):
    load(content, "--create")
    assert db.rows("SELECT id, zip, name, price, day FROM t ORDER BY id") == CLEAN_ROWS
    db.run("DROP TABLE t", f"CREATE TABLE t ({PEOPLE})")
    load(content)
    assert db.rows("SELECT * FROM t ORDER BY id") == CLEAN_ROWS


@pytest.mark.parametrize(
    ("content", "message", "flags", "value"),
    [
        ("a,b\n1,01/02/2024\n", "--date-format", ["--date-format", "%d/%m/%Y"], date(2024, 2, 1)),
        ('a,b\n1,"1,234"\n', "--decimal", ["--decimal", "point"], 1234),
        ('a,b\n1,"1,5"\n', "--decimal", ["--decimal", "comma"], 1.5),
        ('a,b\n1,"1,5"\n', "--decimal", ["--text", "B"], "1,5"),
        ("a;b\n1;1.234\n", "--decimal", ["--decimal", "comma"], 1234),
        (b"a,b\n1,caf\xe9\n", "--encoding", ["--encoding", "windows-1252"], "café"),
    ],
)
def test_what_is_ambiguous_needs_a_flag(load, db, content, message, flags, value):
    error = load(content, "--create", code=1)
    assert "in.csv: line 2, column `b`" in error and message in error
    load(content, "--create", *flags)
    assert db.value("SELECT b FROM t") == value


def test_other_columns_settle_a_notation(load, db):
    load("a;b;c;d;e\n1.234;0,5;01/02/2024;13/02/2024;NA\n", "--create", "--null", "NA")
    assert db.rows("SELECT * FROM t") == [(1234, 0.5, date(2024, 2, 1), date(2024, 2, 13), None)]


def test_the_last_row_counts_as_much_as_the_first(load, db):
    rows = "1,1,1,01/02/2024,1\n" * 100_000
    load(f"a,b,c,d,e\n{rows}x,2.5,007,13/02/2024,12345678901234567890\n", "--create")
    assert db.rows("SELECT DISTINCT * FROM t ORDER BY a") == [
        ("1", 1.0, "1", date(2024, 2, 1), Decimal(1)),
        ("x", 2.5, "007", date(2024, 2, 13), Decimal(12345678901234567890)),
    ]


def test_values_that_do_not_fit_are_named(load, db):
    db.run("""CREATE TABLE t (
        k INT NOT NULL, i TINYINT, l BIGINT, d DECIMAL(5,2), f DOUBLE, day DATE, at TIMESTAMP_NTZ
    )""")
    for column, value, cause in [
        ("i", "128", "out of range for TINYINT"),
        ("i", "1.5", "too many decimal places"),
        ("i", "abc", "not a valid TINYINT"),
        ("l", "1.23457E+15", "lost its last digits"),
        ("d", "1.005", "too many decimal places"),
        ("d", "1000", "out of range for DECIMAL(5,2)"),
        ("f", "9007199254740993", "would lose digits"),
        ("day", "2023-02-29", "not a valid DATE"),
        ("day", "2024-01-01 10:00", "time of day"),
        ("at", "2024-01-01 10:00+02:00", "zone offset"),
    ]:
        error = load(f"k,{column}\n1,\n2,{value}\n", code=1)
        assert f"line 3, column `{column}`" in error and value in error and cause in error
    assert "line 3, column `k`" in load("k,i\n1,1\n,2\n", code=1)
    assert "no column `nope`" in load("k,nope\n1,1\n", code=1)
    assert db.value("SELECT count(*) FROM `t$snapshots`") == 0


def test_a_late_error_changes_nothing(load, cli, db, warehouse, tmp_path):
    (tmp_path / "good.csv").write_text("id,s\n" + "1,abcdefghijklmnop\n" * 200_000)
    bad = "id,s\n2,a\n,b\n"
    error = load(bad, "good.csv", "--create", "--primary-key", "id", name="z.csv", code=1)
    assert "z.csv: line 3, column `id`" in error
    cli("load", "good.csv", "z.csv", "--table", "t", "--create", "--primary-key", "id", code=1)
    assert db.rows("SHOW TABLES") == [] and files_in(warehouse) == []

    db.run("CREATE TABLE t (id INT NOT NULL, s STRING)")
    before = files_in(warehouse)
    cli("load", "good.csv", "z.csv", "--table", "t", code=1)
    assert db.value("SELECT count(*) FROM t") == 0 and files_in(warehouse) == before


def test_files_of_every_format_are_one_commit(cli, db, tmp_path):
    pq.write_table(pa.table({"Id": [1, 2], "v": ["a", "b"], "p": [1, 1]}), tmp_path / "1.parquet")
    (tmp_path / "2.csv").write_text("P,V,ID\n1,newer,2\n2,c,3\n")
    (tmp_path / "3.jsonl").write_text('{"id": 4, "p": 2, "extra": true}\n')
    flags = ["--primary-key", "id,P", "--partition-by", "p", "--option", "bucket=2"]
    done = cli("load", "1.parquet", "2.csv", "3.jsonl", "--table", "t", "--create", *flags)
    assert "Loaded 5 rows from 3 files" in done.err
    assert db.rows("SELECT * FROM t ORDER BY id") == [
        (1, "a", 1, None),
        (2, "newer", 1, None),
        (3, "c", 2, None),
        (4, None, 2, True),
    ]
    assert db.value("SELECT count(*) FROM `t$snapshots`") == 1
    assert db.rows("SHOW PARTITIONS t") == [("p=1",), ("p=2",)]
    assert ("bucket", "2") in db.rows("SHOW TBLPROPERTIES t")


def test_parquet_files_that_disagree(cli, db, tmp_path):
    for name, values in {"int": [1], "whole": [2.0, None], "half": [3.0, 3.5], "s": ["x"]}.items():
        pq.write_table(pa.table({"n": values}), tmp_path / f"{name}.parquet")
    error = cli("load", "int.parquet", "s.parquet", "--table", "t", "--create", code=1).err
    assert "s.parquet: column `n` is STRING here and BIGINT" in error
    db.run("CREATE TABLE t (n INT)")
    error = cli("load", "int.parquet", "half.parquet", "--table", "t", code=1).err
    assert "half.parquet: row 2, column `n`" in error
    cli("load", "int.parquet", "whole.parquet", "--table", "t")
    assert db.rows("SELECT n FROM t ORDER BY n") == [(None,), (1,), (2,)]


def test_json_lines(load, db):
    lines = (
        '\ufeff{"id": 9007199254740993, "zip": "007", "at": "2024-01-02T03:04:05+01:00"}\r\n\r\n'
        '{"ID": 2, "zip": null, "tags": ["a\\n"], "home": {"floor": 1, "rooms": [{"m2": 9.5}]}}\n'
    )
    load(lines, "--create", name="in.jsonl")
    assert db.rows("SELECT * FROM t ORDER BY id") == [
        (2, None, None, ["a\n"], {"floor": 1, "rooms": [{"m2": 9.5}]}),
        (9007199254740993, "007", datetime(2024, 1, 2, 2, 4, 5, tzinfo=UTC), None, None),
    ]
    for line, message in [
        ('{"id": 1,}', "line 2, column 10: bad JSON"),
        ('{"id": 1, "id": 2}', "line 2: the object has the key `id` twice"),
        ('{"nope": 1}', "line 2: there is no column `nope`"),
        ('{"home": {"rooms": [{"m2": "x"}]}}', "line 2, column `home`: field `rooms`: field `m2`"),
        ('{"home": {"door": 1}}', "line 2, column `home`: `door` is not a field"),
        ('[{"id": 1}]', "line 2: JSON Lines has one whole object on each line"),
    ]:
        assert message in load(f'{{"id": 3}}\n{line}\n', name="in.jsonl", code=1)
    assert db.value("SELECT count(*) FROM t") == 2


def test_times_without_an_offset(load, db):
    db.run("CREATE TABLE t (at TIMESTAMP)")
    load("at\n2024-07-01 12:00\n")
    load("at\n2024-07-01 12:00\n", "--time-zone", "Europe/Berlin")
    assert [at.hour for (at,) in db.rows("SELECT at FROM t ORDER BY at")] == [10, 12]
    assert "clocks" in load("at\n2024-10-27 02:30\n", "--time-zone", "Europe/Berlin", code=1)


def test_standard_input_and_quoted_names(cli, db):
    db.run("CREATE DATABASE shop")
    table = ["--table", "shop.`new items`", "--create"]
    cli("load", "-", "--format", "csv", *table, stdin=b"unit price\n1\n")
    assert db.rows("SELECT `unit price` FROM shop.`new items`") == [(1,)]


def test_mistakes_in_the_command(load, cli):
    assert "--create" in load("a\n1\n", code=1)
    assert "missing.csv" in cli("load", "missing.csv", "--table", "t", "--create", code=1).err
    assert "in.parquet" in load("a\n1\n", "--create", name="in.parquet", code=1)
    assert "--format" in load("a\n1\n", "--create", name="in.dat", code=1)
    assert "must name the columns" in load("1,x\n2,y\n", "--create", code=1)
    assert "no column `b`" in load("a\n1\n", "--create", "--primary-key", "b", code=1)
    assert "Loaded 0 rows" in load("a\n", "--create")
    assert "already exists" in load("a\n1\n", "--create", code=1)
