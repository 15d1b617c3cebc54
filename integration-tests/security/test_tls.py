"""TLS and mutual TLS, through the stock drivers."""

import os
import socket
import subprocess

import pytest
from adbc_driver_manager import Error

from harness import Client, java
from harness.certificates import Authority

OPTION = "adbc.flight.sql.client_option."


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path, "authority")


@pytest.fixture
def start(start_server, users, authority):
    certificate, key = map(str, authority.issue("server"))
    flags = ["--users-file", str(users.path), "--tls-cert", certificate, "--tls-key", key]
    return lambda *more: start_server(*flags, *more)


@pytest.fixture
def connect(users):
    def connect(server, authority, identity=None):
        options = {f"{OPTION}tls_root_certs": authority.path.read_text()}
        if identity:
            options[f"{OPTION}mtls_cert_chain"] = identity[0].read_text()
            options[f"{OPTION}mtls_private_key"] = identity[1].read_text()
        uri = f"grpc+tls://{server.address}"
        return Client(uri, username="root", password=users.password, **options)

    return connect


def test_only_tls_is_served_and_a_silent_connection_blocks_nobody(start, connect, authority, users):
    server = start()
    with socket.create_connection(("127.0.0.1", server.port)), connect(server, authority) as db:
        assert db.query("SELECT id, repeat('x', 100) FROM range(200000)").num_rows == 200_000
    with pytest.raises(Error):
        server.connect(username="root", password=users.password)


def test_a_renewed_certificate_is_used_without_a_restart(start, connect, authority, tmp_path):
    server = start()
    with connect(server, authority) as before:
        (tmp_path / "server.key").write_text("half written")
        with connect(server, authority) as db:
            assert db.value("SELECT 1") == 1
        successor = Authority(tmp_path, "successor")
        successor.issue("server")
        with connect(server, successor) as db:
            assert db.value("SELECT 1") == before.value("SELECT 1") == 1
        with pytest.raises(Error, match="certificate"):
            connect(server, authority)


def test_mutual_tls_takes_only_certificates_of_its_authority(start, connect, authority, tmp_path):
    server = start("--tls-client-ca", str(authority.path))
    with connect(server, authority, authority.issue("client")) as db:
        assert db.value("SELECT 1") == 1
    for identity in [None, Authority(tmp_path, "foreign").issue("stranger")]:
        with pytest.raises(Error):
            connect(server, authority, identity)


def test_the_shell_and_jdbc_use_mutual_tls(start, binary, authority, users, tmp_path):
    server = start("--tls-client-ca", str(authority.path))
    certificate, key = authority.issue("client")
    flags = ["--tls-ca", authority.path, "--tls-cert", certificate, "--tls-key", key, "-u", "root"]
    sql = "CREATE TABLE t AS SELECT 41 + 1 AS n"
    environment = {**os.environ, "PAIMON_FLIGHT_PASSWORD": users.password}
    command = [binary, "sql", "--server", server.address, *flags, "-e", sql]
    subprocess.run(command, env=environment, check=True)

    url = f"jdbc:arrow-flight-sql://localhost:{server.port}?tlsRootCerts={authority.path}"
    url += f"&clientCertificate={certificate}&clientKey={key}&token={users.do('token', 'root')}"
    classpath = f"{java.jar(java.JDBC_DRIVER)}:{java.jar(java.SQLLINE)}"
    command = [
        "java",
        *java.QUICK_START,
        *java.JDBC_FLAGS,
        f"-Duser.home={tmp_path}",
        "-cp",
        classpath,
    ]
    command += [
        "sqlline.SqlLine",
        "--connectInteractionMode=notAskCredentials",
        "--outputformat=csv",
    ]
    command += ["-u", url, "-e", "USE default", "-e", "SELECT n FROM t"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert "'42'" in done.stdout and "Error" not in done.stderr, done.stderr


def test_files_that_do_not_fit_are_named(start_server, authority):
    (certificate, key), (_, other_key) = authority.issue("one"), authority.issue("other")
    for flags, cause in [
        (["--tls-cert", certificate], "both --tls-cert and --tls-key"),
        (["--tls-cert", certificate, "--tls-key", other_key], "other.key: it does not go with"),
        (["--tls-cert", key, "--tls-key", key], "one.key: expected a certificate"),
        (["--tls-cert", certificate, "--tls-key", certificate], "one.pem: expected a private key"),
    ]:
        with pytest.raises(RuntimeError, match=cause):
            start_server(*map(str, flags))
