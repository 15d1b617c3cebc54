"""`paimon-flight sql` without a terminal."""

import csv
import io
import json
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

EVERY_TYPE = r"""SELECT 1 AS i, CAST(-0.05 AS DECIMAL(9,2)) AS d, CAST('NaN' AS DOUBLE) AS f,
    true AS b, 'a,"b"\nc' AS s, '' AS empty, CAST(NULL AS STRING) AS missing,
    DATE '2024-02-29' AS day, TIMESTAMP '2024-01-02 03:04:05.5' AS at, X'00ff' AS bytes,
    array(1, NULL) AS list, map(1, 'x') AS dict, named_struct('k', 'v') AS rec"""


def test_a_script_stops_at_its_first_error(cli, db, tmp_path):
    (tmp_path / "setup.sql").write_text(
        "CREATE TABLE t (s STRING); -- it's a comment;\n"
        "INSERT INTO t VALUES ('a;b'), ('it\\'s;') /* ; */;\n"
        "\n"
        "INSERT INTO t\n"
        "SELECT nope FROM t;\n"
        "INSERT INTO t VALUES ('never');\n"
    )
    done = cli("sql", "-f", "setup.sql", code=1)
    assert done.err.startswith("setup.sql:4: error: ") and "nope" in done.err
    assert db.rows("SELECT s FROM t ORDER BY s") == [("a;b",), ("it's;",)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_scripts_as_windows_saves_them(cli, encoding):
    script = "-- café\r\nSELECT 'é' AS a;\r\n\r\nselect 2 as b".encode(encoding)
    assert cli("sql", "--format", "csv", stdin=script).out == "a\né\nb\n2\n"


def test_statements_share_a_session(cli):
    script = r"""CREATE DATABASE d; USE d; CREATE TABLE t AS SELECT 'C:\\' AS s;
        SET spark.sql.parser.escapedStringLiterals = true;
        SELECT count(*) AS n FROM d.t WHERE s = 'C:\'; SELECT 2 AS n"""
    assert cli("sql", "--format", "json", "-e", script).out.endswith('{"n":1}\n{"n":2}\n')


def test_a_write_runs_once_and_prints_no_rows(cli, db):
    done = cli("sql", "--timing", "-e", "CREATE TABLE t (a INT); INSERT INTO t VALUES (1), (2)")
    assert done.out == "" and "2 rows written" in done.err
    assert db.value("SELECT count(*) FROM t") == 2


def test_embedded_warehouse(binary, warehouse, tmp_path):
    def run(command, *args):
        argv = [binary, command, "--warehouse", warehouse, *args]
        return subprocess.run(argv, capture_output=True, text=True, check=True).stdout

    (tmp_path / "t.csv").write_text("a\n1\n2\n")
    run("load", tmp_path / "t.csv", "--table", "t", "--create")
    assert run("sql", "--format", "csv", "-e", "SELECT sum(a) AS n FROM t") == "n\n3\n"


def test_a_server_that_is_down(cli, server):
    server.kill()
    assert f"cannot connect to {server.address}" in cli("sql", "-e", "SELECT 1", code=1).err


def test_table(cli):
    assert cli("sql", "-e", r"SELECT 10 AS n, 'a\u001b[2J\nb' AS s, NULL AS z").out == (
        "┌────┬───────────────┬──────┐\n"
        "│  n │ s             │ z    │\n"
        "├────┼───────────────┼──────┤\n"
        "│ 10 │ a\\u001b[2J\\nb │ NULL │\n"
        "└────┴───────────────┴──────┘\n"
    )


def test_csv(cli):
    assert cli("sql", "--format", "csv", "-e", EVERY_TYPE).out == (
        "i,d,f,b,s,empty,missing,day,at,bytes,list,dict,rec\n"
        '1,-0.05,NaN,true,"a,""b""\nc","",,2024-02-29,2024-01-02T03:04:05.500Z,00ff,'
        '"[1,null]","{""1"":""x""}","{""k"":""v""}"\n'
    )
    assert cli("sql", "--format", "csv", "-e", "SELECT 1 AS a WHERE false").out == "a\n"


def test_json(cli):
    assert json.loads(cli("sql", "--format", "json", "-e", EVERY_TYPE).out) == {
        **{"i": 1, "d": -0.05, "f": "NaN", "b": True, "s": 'a,"b"\nc', "empty": ""},
        **{"missing": None, "day": "2024-02-29", "at": "2024-01-02T03:04:05.500Z"},
        **{"bytes": "00ff", "list": [1, None], "dict": {"1": "x"}, "rec": {"k": "v"}},
    }
    twins = cli("sql", "--format", "json", "-e", "SELECT 1 AS a, 2 AS a")
    assert json.loads(twins.out) == {"a": 1, "a_2": 2}


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet"])
def test_an_export_loads_back_unchanged(cli, db, name):
    db.run(f"CREATE TABLE a AS {EVERY_TYPE}", "CREATE TABLE b AS SELECT * FROM a WHERE false")
    cli("sql", "-e", "SELECT * FROM a", "-o", name)
    cli("load", name, "--table", "b")
    assert repr(db.rows("SELECT * FROM b")) == repr(db.rows("SELECT * FROM a"))


def test_formulas_are_flagged_in_csv_and_defused_for_excel(cli):
    query = "SELECT '=1+1' AS `@a`, -1 AS n"
    plain = cli("sql", "--format", "csv", "-e", query)
    assert plain.out == "@a,n\n=1+1,-1\n" and "--format excel" in plain.err
    assert cli("sql", "--format", "excel", "-e", query).out == '\ufeff"\'@a",n\r\n"\'=1+1",-1\r\n'


def test_large_exports_keep_every_row_in_order(cli, db, tmp_path):
    count = 100_000
    db.ingest("t", pa.table({"id": range(count), "s": map(str, range(count))}), "create")
    query = "SELECT * FROM t ORDER BY id"
    rows = list(csv.reader(io.StringIO(cli("sql", "--format", "csv", "-e", query).out)))
    assert rows == [["id", "s"], *([str(n)] * 2 for n in range(count))]
    cli("sql", "-e", query, "-o", "t.parquet")
    assert pq.read_table(tmp_path / "t.parquet").equals(db.query(query))
    table = cli("sql", "-e", f"{query} LIMIT 2500").out
    assert sum(line[2:].lstrip()[:1].isdigit() for line in table.splitlines()) == 2500


def test_a_failed_export_keeps_the_old_file(cli, tmp_path):
    (tmp_path / "exports").mkdir()
    target = tmp_path / "exports/out.parquet"
    target.write_text("old")
    assert "one result" in cli("sql", "-e", "SELECT 1; SELECT 2", "-o", target, code=1).err
    cli("sql", "-e", "SELECT 1 / 0", "-o", target, code=1)
    assert list(target.parent.iterdir()) == [target] and target.read_text() == "old"


def test_a_closed_pipe_ends_quietly(binary, server, db):
    db.ingest("t", pa.table({"id": range(200_000)}), "create")
    argv = [binary, "sql", "--server", server.address, "--format", "csv", "-e", "SELECT * FROM t"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as shell:
        assert shell.stdout.readline() == b"id\n"
        shell.stdout.close()
        assert (shell.stderr.read(), shell.wait()) == (b"", 141)


def test_a_script_takes_effect_only_if_it_reaches_its_commit(cli, db):
    db.run("CREATE TABLE t (id INT)")
    start = "BEGIN; INSERT INTO t VALUES (1);"
    assert "no COMMIT" in cli("sql", "-e", start, code=1).err
    cli("sql", "-e", f"{start} SELECT 1 / 0; COMMIT", code=1)
    assert db.value("SELECT count(*) FROM t") == 0
    cli("sql", "-e", f"{start} COMMIT")
    assert db.value("SELECT count(*) FROM t") == 1
