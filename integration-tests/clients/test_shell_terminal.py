"""`paimon-flight sql` and `load` on a pseudo-terminal."""

import os
import re
from contextlib import ExitStack

import pexpect
import pyarrow as pa
import pytest

from harness import Server

UP = "\x1b[A"
# Runs for hours: every triple of rows is compared.
ENDLESS = "SELECT max(a.id * b.id % (c.id + 7)) AS m FROM n a, n b, n c"
ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]")
# The line editor switches bracketed paste on when it starts to read, and off when it is done.
READING, DONE_READING = "\x1b[?2004h", "\x1b[?2004l"


class Terminal:
    def __init__(self, argv, history, columns):
        env = {**os.environ, "TERM": "xterm", "PAIMON_FLIGHT_HISTORY": str(history)}
        self.child = pexpect.spawn(
            str(argv[0]), argv[1:], env=env, encoding="utf-8", dimensions=(40, columns), timeout=60
        )

    def wait_for_prompt(self):
        """Returns what was printed before it, without colours and cursor movements."""
        self.child.expect_exact(READING)
        self.raw = self.child.before
        self.child.expect(r"(paimon\.\w+)?> ")
        self.prompt = self.child.match.group(1)
        return ESCAPE_SEQUENCE.sub("", self.raw)

    def start(self, keys):
        self.child.send(keys + "\r")
        self.child.expect_exact(DONE_READING)

    def enter(self, keys):
        self.start(keys)
        return self.wait_for_prompt()

    def exit_code(self):
        self.child.expect(pexpect.EOF)
        self.child.close()
        return self.child.exitstatus


@pytest.fixture
def spawn(binary, server, tmp_path):
    with ExitStack() as stack:

        def start(command, *args, columns=100):
            argv = [binary, command, "--server", server.address, *args]
            terminal = Terminal(argv, tmp_path / "history", columns)
            stack.callback(terminal.child.close, force=True)
            return terminal

        yield start


@pytest.fixture
def open_shell(spawn):
    def start(*args, **options):
        terminal = spawn("sql", *args, **options)
        terminal.wait_for_prompt()
        return terminal

    return start


@pytest.fixture
def numbers(db):
    db.ingest("n", pa.table({"id": range(20_000)}), "create")


def test_a_session(open_shell):
    shell = open_shell()
    assert shell.prompt == "paimon.default"
    assert "error: " in shell.enter("SELEC 1;")
    shell.enter("CREATE DATABASE shop; USE shop; CREATE TABLE orders (amount INT);")
    assert shell.prompt == "paimon.shop"
    assert re.search(r"2 rows written \(.*s\)", shell.enter("INSERT INTO orders VALUES (1), (2);"))
    assert "orders" in shell.enter("\\d")
    assert "amount" in shell.enter("\\d orders")
    shell.enter("\\format json")
    assert '{"n":3}' in shell.enter("SELECT sum(amount) AS n FROM orders;")
    shell.child.sendeof()
    assert shell.exit_code() == 0


def test_multi_line_statements_return_from_history(open_shell, tmp_path):
    first = open_shell()
    assert "a;\\nb" in first.enter("SELECT 'a;\rb' AS s,\r6 * 7 AS n;")
    first.start("quit")
    assert first.exit_code() == 0
    assert (tmp_path / "history").stat().st_mode & 0o077 == 0
    assert "│ 42 │" in open_shell().enter(UP + UP)


def test_completion(open_shell, db):
    shell = open_shell()
    db.run("CREATE TABLE customers AS SELECT 41 AS loyalty_points, 'Oslo' AS `home town`")
    assert "│ 41 │" in shell.enter("sele\t 41 AS n FROM cust\t;")
    assert "Oslo" in shell.enter("SELECT * FROM default.cust\t c WHERE c.loy\t = 41;")
    # Control-A goes back to the start of the line.
    assert "│ Oslo" in shell.enter(" FROM customers;\x01SELECT hom\t")


def test_ctrl_c_clears_the_line(open_shell):
    shell = open_shell()
    shell.child.send("SELECT 'never closed\r\x03")
    shell.wait_for_prompt()
    assert "│ 7 │" in shell.enter("SELECT 7 AS n;")


@pytest.mark.parametrize("statement", [ENDLESS, f"CREATE TABLE t AS {ENDLESS}"])
def test_ctrl_c_cancels_a_statement(open_shell, db, numbers, statement):
    shell = open_shell()
    shell.start(f"{statement}; CREATE TABLE skipped (a INT);")
    shell.child.expect_exact("Ctrl-C cancels")
    shell.child.sendintr()
    assert "Cancelled." in shell.wait_for_prompt()
    assert "│ 7 │" in shell.enter("SELECT 7 AS n;")
    assert db.query("SHOW TABLES")["tableName"].to_pylist() == ["n"]


def test_ctrl_c_ends_a_script(spawn, numbers):
    shell = spawn("sql", "-e", ENDLESS)
    shell.child.expect_exact("Ctrl-C cancels")
    shell.child.sendintr()
    assert shell.exit_code() == 130


def test_tables_fit_the_terminal(open_shell):
    shell = open_shell(columns=50)
    wrapped = shell.enter("SELECT 1234567890123 AS n, repeat('word ', 40) AS s;")
    assert wrapped.count("word") == 40 and "1234567890123" in wrapped
    columns = ", ".join(f"1234567890123 AS c{n}" for n in range(6))
    vertical = shell.enter(f"SELECT {columns};")
    assert "row 1" in vertical and vertical.count("1234567890123") == 6
    assert max(len(line) for line in (wrapped + vertical).splitlines()) <= 50
    shell.child.setwinsize(40, 150)
    assert "row 1" not in shell.enter(f"SELECT {columns};")


def test_long_results_are_cut_short(open_shell, numbers):
    shell = open_shell("--max-rows", "5")
    assert "First 5 rows" in shell.enter("SELECT * FROM n a, n b;")
    assert "First" not in shell.enter("SELECT * FROM n LIMIT 5;")


@pytest.mark.parametrize("style", ["table", "vertical", "csv", "json"])
def test_data_cannot_drive_the_terminal(open_shell, db, style):
    text = "\x1b]0;title\x07\x9b2J"
    db.ingest("t", pa.table({"s": [text]}), "create")
    shell = open_shell("--format", style)
    for statement in ["SELECT s FROM t;", "SELECT CAST(s AS INT) FROM t;"]:
        shell.enter(statement)
        assert not re.search("\x1b]|\x07|\x9b", shell.raw)
    assert "\\u001b]0;title" in shell.enter("SELECT s FROM t;")


def test_the_shell_outlives_its_server(open_shell, server, binary, warehouse):
    shell = open_shell()
    server.kill()
    assert "connection to the server failed" in shell.enter("SELECT 1;")
    with Server(binary, warehouse, port=server.port):
        assert "session had expired" in shell.enter("SELECT 1;")
        assert "│ 7 │" in shell.enter("SELECT 7 AS n;")


def test_ctrl_c_during_a_load_leaves_nothing(spawn, db, tmp_path):
    db.run("CREATE TABLE t (id BIGINT)")
    path = tmp_path / "rows.jsonl"
    path.write_text('{"id": 1}\n' * 500_000)
    load = spawn("load", "--table", "t", *[str(path)] * 2000)
    load.child.expect("Loading.*% of")
    load.child.sendintr()
    assert load.exit_code() == 130
    assert db.value("SELECT count(*) FROM `t$snapshots`") == 0


def test_tail_prints_each_commit_until_ctrl_c(spawn, db):
    db.run("CREATE TABLE t (note STRING)", "INSERT INTO t VALUES ('earlier')")
    shell = spawn("sql")
    shell.wait_for_prompt()
    shell.start("\\tail t")
    # Nothing shows when the feed has begun, so rows are sent until one comes back.
    for _ in range(300):
        db.run("INSERT INTO t VALUES ('later')")
        if shell.child.expect(["later", pexpect.TIMEOUT], timeout=0.2) == 0:
            break
    assert "+I" in shell.child.before and "earlier" not in shell.child.before
    shell.child.sendintr()
    assert "Cancelled" in shell.wait_for_prompt()
