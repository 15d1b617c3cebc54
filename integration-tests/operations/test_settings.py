"""The settings file, variables and flags."""

import re
import subprocess

import pytest

from harness import ROOT, refused

MIDNIGHT = "SELECT CAST(TIMESTAMP '2024-01-01 00:00:00Z' AS STRING)"


@pytest.fixture
def config(tmp_path):
    def write(text):
        path = tmp_path / "server.toml"
        path.write_bytes(text.encode())
        return "--config", str(path)

    return write


def test_flags_override_variables_which_override_the_file(start_server, config, monkeypatch):
    file = config(
        "\ufeff# Saved on Windows\r\nRead_Only = true\r\nmax-sessions = 5\r\nlog-format = 'json'\r\n"
        "[conf]\r\nspark.sql.session.timeZone = 'Europe/Paris'\r\n"
    )
    with start_server(*file).connect() as db, refused("read-only"):
        assert db.value(MIDNIGHT) == "2024-01-01 01:00:00"
        db.run("CREATE TABLE t (n INT)")
    monkeypatch.setenv("PAIMON_FLIGHT_READ_ONLY", "No")
    monkeypatch.setenv("PAIMON_FLIGHT_LOG_FORMAT", "json")
    monkeypatch.setenv("PAIMON_FLIGHT_CONFIG", file[1])
    monkeypatch.setenv("PAIMON_FLIGHT_PORT", "as Kubernetes sets it")
    server = start_server("--conf", "spark.sql.session.timeZone=Asia/Tokyo", "--log-format", "text")
    with server.connect() as db:
        db.run("CREATE TABLE t (n INT)")
        assert db.value(MIDNIGHT) == "2024-01-01 09:00:00"
    assert 'event="write"' in server.log()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("max-sesions = 5", "no setting `max-sesions`. Did you mean `max-sessions`"),
        ("session-timeout = 30", "server.toml: .*with its unit"),
        ("read-only = 'yes'", "true or false"),
        ("\n\nmemory-limit = 4gb", "server.toml: line 3"),
        ("memory-limit = '1gb'\ncache-size = '2gb'", "leave queries no room"),
    ],
)
def test_a_mistake_in_the_file_is_named(start_server, config, text, cause):
    with pytest.raises(RuntimeError, match=cause):
        start_server(*config(text))


def test_a_mistyped_variable_is_named(start_server, monkeypatch):
    monkeypatch.setenv("PAIMON_FLIGHT_READONLY", "true")
    with pytest.raises(RuntimeError, match="Did you mean PAIMON_FLIGHT_READ_ONLY"):
        start_server()


def test_the_reference_lists_every_setting_and_no_other(binary):
    help_text = subprocess.check_output([binary, "serve", "--help"], text=True)
    flags = set(re.findall(r"^ {6}--([a-z-]+)", help_text, re.MULTILINE))
    page = (ROOT / "docs/settings.md").read_text()
    assert flags and flags == set(re.findall(r"^\| `([a-z-]+)[ `]", page, re.MULTILINE))
