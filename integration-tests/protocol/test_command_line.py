"""Starting, configuring and stopping the server."""

import re
import signal
import subprocess

import pyarrow as pa
import pytest
from pyarrow import flight

from harness import Client
from harness.flight import RawClient, eventually

MIDNIGHT = "SELECT CAST(TIMESTAMP '2024-01-01 00:00:00Z' AS STRING)"


@pytest.fixture
def run(binary, tmp_path):
    return lambda *words: subprocess.run(
        [binary, *words], cwd=tmp_path, capture_output=True, text=True
    )


def test_without_a_command_it_serves_and_prints_an_address_that_works(binary, tmp_path):
    arguments = [binary, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(arguments, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            line = next(line for line in process.stdout if "grpc://" in line)
            with Client(re.search(r"grpc://[\d.:]+", line).group()) as db:
                db.run("CREATE TABLE t (id INT)")
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    assert (tmp_path / "warehouse/default.db/t/schema/schema-0").exists()


def test_a_spark_defaults_file_works_unchanged_and_conf_overrides_it(start_server, tmp_path):
    properties = tmp_path / "spark-defaults.conf"
    lines = [
        "\ufeff# Saved on Windows",
        "spark.master    local[2]",
        "spark.sql.extensions org.apache.paimon.spark.extensions.PaimonSparkSessionExtensions",
        "",
        "spark.sql.catalog.lake=org.apache.paimon.spark.\\",
        "    SparkCatalog",
        f"spark.sql.catalog.lake.warehouse\t{tmp_path}/lac-léman  ",
        "spark.sql.session.timeZone : Europe/Paris",
    ]
    properties.write_bytes("\r\n".join(lines).encode())
    zone = "spark.sql.session.timeZone=Asia/Tokyo"
    with start_server("--properties-file", str(properties), "--conf", zone).connect() as db:
        db.run("CREATE TABLE lake.default.t (id INT)")
        assert db.value(MIDNIGHT) == "2024-01-01 09:00:00"
    assert (tmp_path / "lac-léman/default.db/t").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["serve", "--conf", "oops"], "KEY=VALUE"),
        (["serve", "--properties-file", "absent.conf"], "absent.conf"),
        (["serve", "--listen", "127.0.0.1"], "Cannot listen on 127.0.0.1"),
        (["serve", "--session-timeout", "30"], "with its unit"),
        (["serve", "--memory-limit", "lots"], "expected a size"),
        (["sql", "--conf", "a=b", "-e", "SELECT 1"], "--warehouse"),
        (["sql", "--server", "127.0.0.1:1", "--warehouse", "w"], "cannot be used with"),
    ],
)
def test_bad_flags_are_refused_and_create_nothing(run, tmp_path, words, cause):
    done = run(*words)
    assert done.returncode != 0 and cause in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_port_in_use_is_reported(run, server):
    done = run("serve", "--listen", server.address)
    assert done.returncode == 1 and f"Cannot listen on {server.address}" in done.stderr


def test_an_embedded_warehouse_takes_settings(run):
    zone = "spark.sql.session.timeZone=Asia/Tokyo"
    done = run("sql", "--warehouse", "w", "--conf", zone, "--format", "csv", "-e", MIDNIGHT)
    assert done.stdout.splitlines()[1] == "2024-01-01 09:00:00"


def test_sigterm_lets_a_running_ingest_commit(server, db, start_server, is_idle):
    db.run("CREATE TABLE t (n BIGINT)")
    batch = pa.record_batch({"n": [1, 2]})
    writer, _ = RawClient(server).client.do_put(flight.FlightDescriptor.for_path("t"), batch.schema)
    writer.write_batch(batch)
    eventually(lambda: is_idle(server))
    server.process.terminate()
    eventually(lambda: "Stopping" in server.log())
    writer.write_batch(batch)
    writer.close()
    assert server.process.wait() == 0
    assert RawClient(start_server()).value("SELECT count(*) FROM t") == 4


def test_a_second_signal_stops_a_running_query(server, raw, endless):
    reader = raw.open(raw.plan(endless))
    server.process.terminate()
    eventually(lambda: "Stopping" in server.log())
    server.process.terminate()
    with pytest.raises(flight.FlightError):
        list(reader)
    assert server.process.wait() == 0
