"""The container's entry point, on loopback."""

import os
import subprocess

from harness import ROOT, Client


def test_the_first_start_makes_a_login_and_a_certificate_that_last(binary, tmp_path):
    environment = {**os.environ, "PATH": f"{binary.parent}:{os.environ['PATH']}"}
    secrets, seen = tmp_path / "secrets", set()
    for sql in ["CREATE TABLE t AS SELECT 1 AS n", "SELECT n FROM t"]:
        command = [ROOT / "deploy/entrypoint", "--listen", "127.0.0.1:0"]
        with subprocess.Popen(
            command,
            cwd=tmp_path,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as server:
            try:
                uri = next(line for line in server.stdout if "--server" in line).split()[4]
                password, certificate = (
                    (secrets / "admin-password").read_text().strip(),
                    secrets / "cert.pem",
                )
                trust = {"adbc.flight.sql.client_option.tls_root_certs": certificate.read_text()}
                with Client(uri, username="admin", password=password, **trust) as db:
                    assert db.value(sql) == 1
                shell = [
                    binary,
                    "sql",
                    "--server",
                    uri,
                    "--tls-ca",
                    certificate,
                    "-u",
                    "admin",
                    "-e",
                    "SELECT 1",
                ]
                subprocess.run(shell, env={"PAIMON_FLIGHT_PASSWORD": password}, check=True)
            finally:
                server.terminate()
            assert password not in "".join(server.communicate())
        assert server.returncode == 0
        seen.add((password, certificate.read_text()))
    assert len(seen) == 1
