"""The stock JDBC driver. The checks themselves are Java, in ../java/jdbc."""

import re
import subprocess

import pytest

from harness import ROOT, java

SOURCES = ROOT / "integration-tests/java/jdbc"
JAVA = ["java", *java.QUICK_START, *java.JDBC_FLAGS, "-Duser.timezone=UTC"]
CHECKS = [
    f"{source.stem}.{method}"
    for source in sorted(SOURCES.glob("*Checks.java"))
    for method in re.findall(r"^    static void (\w+)\(Db db\)", source.read_text(), re.MULTILINE)
]
assert CHECKS


def url(server):
    return f"jdbc:arrow-flight-sql://{server.address}?useEncryption=false"


@pytest.fixture(scope="module")
def runner():
    command = [*JAVA, "-cp", java.classpath(SOURCES, [java.jar(java.JDBC_DRIVER)]), "JdbcChecks"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as jvm:
        yield jvm
        jvm.kill()


@pytest.mark.parametrize("check", CHECKS)
def test_driver(runner, server, check):
    print(check, url(server), file=runner.stdin, flush=True)
    reply = runner.stdout.readline()
    if reply != "ok\n":
        pytest.fail(reply.replace("\f", "\n") or "the JVM exited", pytrace=False)


def test_sqlline_browses_and_runs_a_script(server, db, tmp_path):
    script = tmp_path / "script.sql"
    script.write_text(
        "CREATE TABLE pets (id INT, name STRING) TBLPROPERTIES ('primary-key' = 'id');\n"
        "INSERT INTO pets VALUES (1, 'Rex'), (2, 'Tom');\n"
        "!tables\n"
        "!columns pets\n"
        "!primarykeys pets\n"
        "!dbinfo\n"
        "SELECT * FROM pets ORDER BY id;\n"
    )
    classpath = f"{java.jar(java.JDBC_DRIVER)}:{java.jar(java.SQLLINE)}"
    login = ["-u", url(server), "-n", "anyone", "-p", "anything"]
    options = ["--outputformat=csv", f"--run={script}"]
    done = subprocess.run(
        [*JAVA, f"-Duser.home={tmp_path}", "-cp", classpath, "sqlline.SqlLine", *login, *options],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    output = done.stdout + done.stderr
    assert done.returncode == 0, output
    assert "Error" not in output
    assert "'paimon','default','pets','TABLE'" in output
    assert "'paimon','default','pets','name'" in output
    assert "'paimon','default','pets','id','1'" in output
    assert "'1','Rex'\n'2','Tom'" in output
    assert db.value("SELECT count(*) FROM pets") == 2
