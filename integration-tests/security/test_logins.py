"""Passwords, API tokens and JWTs, and what a server refuses to start without."""

import http.server
import json
import os
import stat
import subprocess
import threading
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from pyarrow import flight

from harness import refused
from harness.flight import RawClient, eventually, pack

UNAUTHENTICATED = flight.FlightUnauthenticatedError


def bearer(server, token):
    return RawClient(server, [("authorization", f"Bearer {token}")])


@pytest.mark.parametrize(
    ("flags", "advice", "settled"),
    [
        ([], ["--users-file", "--tls-cert"], []),
        (["--behind-tls-proxy"], ["--users-file"], ["--tls-cert"]),
        (["--users-file", "users.toml"], ["--tls-cert", "--behind-tls-proxy"], ["--users-file"]),
    ],
)
def test_beyond_loopback_it_refuses_to_start_unprotected(
    binary, users, tmp_path, flags, advice, settled
):
    command = [binary, "--listen", "0.0.0.0:0", *flags]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=30)
    assert done.returncode == 1
    assert all(word in done.stderr for word in advice)
    assert not any(word in done.stderr for word in settled)
    assert not (tmp_path / "warehouse").exists()


def test_every_call_needs_a_login(server, db):
    db.run("CREATE TABLE t AS SELECT 1 AS n")
    stranger = RawClient(server)
    for call in [
        lambda: stranger.plan("SELECT 1"),
        lambda: stranger.info("CommandGetCatalogs"),
        lambda: stranger.prepare("SELECT 1"),
        lambda: list(stranger.client.list_flights()),
        lambda: stranger.client.get_schema(flight.FlightDescriptor.for_path("t")),
        lambda: stranger.client.do_get(flight.Ticket(b"")).read_all(),
    ]:
        with pytest.raises((UNAUTHENTICATED, OSError), match="unauthenticated.*needs a login"):
            call()


def test_a_wrong_password_and_an_unknown_user_look_alike(server, users):
    for name, password in [("root", "wrong password"), ("nobody", users.password), ("root", "")]:
        with pytest.raises(UNAUTHENTICATED, match="Wrong user name or password"):
            RawClient(server).client.authenticate_basic_token(name, password)


def test_failed_logins_are_limited_for_that_name_alone(server, db, users, with_token):
    users.do("add", "ann")
    token = users.do("token", "ann")
    client = RawClient(server).client
    for _ in range(10):
        with pytest.raises(UNAUTHENTICATED):
            client.authenticate_basic_token("ann", "guess")
    with pytest.raises(Exception, match="Too many failed logins"):
        client.authenticate_basic_token("ann", users.password)
    client.authenticate_basic_token("root", users.password)
    with with_token(server, token) as ann:
        assert ann.value("SELECT 1") == 1
    assert db.value("SELECT 1") == 1


def test_secrets_reach_neither_the_file_nor_the_log(server, db, users):
    token = users.token("etl", "--write", "paimon")
    assert bearer(server, token).value("SELECT 1") == 1
    with server.connect(username="anything", password=token) as tool:
        assert tool.rows("SELECT DISTINCT user_name FROM sys.sessions") == [("etl",)]
    for text in [users.path.read_text(), server.log()]:
        assert token not in text and users.password not in text
    assert "$argon2id$" in users.path.read_text()
    assert stat.S_IMODE(users.path.stat().st_mode) == 0o600


def test_withdrawing_a_secret_ends_its_sessions(server, users):
    users.do("add", "ann")
    token = users.do("token", "ann")
    header = RawClient(server).client.authenticate_basic_token("ann", users.password)
    by_password, by_token = bearer(server, header[1].decode()[7:]), bearer(server, token)
    assert by_password.value("SELECT 1") == by_token.value("SELECT 1") == 1
    token_session = RawClient(
        server, [("authorization", by_token.response_headers["authorization"][0])]
    )

    users.do("password", "ann", typed="another password\r\n")
    with pytest.raises(UNAUTHENTICATED, match="withdrawn"):
        by_password.plan("SELECT 1")
    RawClient(server).client.authenticate_basic_token("ann", "another password")
    assert token_session.value("SELECT 1") == 1

    fresh = bearer(server, users.do("token", "ann", "--replace"))
    for client in [by_token, token_session]:
        with pytest.raises(UNAUTHENTICATED):
            client.plan("SELECT 1")
    assert fresh.value("SELECT 1") == 1
    users.do("remove", "ann")
    with pytest.raises(UNAUTHENTICATED):
        fresh.plan("SELECT 1")


def test_handles_tickets_and_sessions_belong_to_their_user(server, users):
    ann, bob = (bearer(server, users.token(name, "--admin", "*")) for name in ["ann", "bob"])
    info, prepared = ann.plan("SELECT 7"), ann.prepare("SELECT 8")
    cookie = ann.response_headers["set-cookie"][0]
    for steal in [bob.fetch, bob.cancel, lambda _: bob.plan_prepared(prepared)]:
        with pytest.raises(KeyError):
            steal(info)
    handle = prepared.prepared_statement_handle
    close = pack("ActionClosePreparedStatementRequest", prepared_statement_handle=handle)
    bob.act("ClosePreparedStatement", close)
    assert ann.fetch(info)[0].to_pylist() == [7]
    assert ann.fetch(ann.plan_prepared(prepared))[0].to_pylist() == [8]
    with pytest.raises(UNAUTHENTICATED, match="another user"):
        RawClient(server, [*bob.headers, ("cookie", cookie)]).plan("SELECT 1")


def test_one_user_cannot_crowd_out_another(start_server, users):
    server = start_server("--users-file", str(users.path), "--max-prepared-statements", "4")
    ann, bob = (bearer(server, users.token(name)) for name in ["ann", "bob"])
    prepared = ann.prepare("SELECT 1")
    for _ in range(10):
        bob.prepare("SELECT 2")
    assert ann.fetch(ann.plan_prepared(prepared))[0].to_pylist() == [1]


def test_one_users_stalled_results_leave_room_for_another(start_server, users):
    server = start_server("--users-file", str(users.path), "--max-results", "2")
    ann, bob = (bearer(server, users.token(name)) for name in ["ann", "bob"])
    stalled = [bob.open(bob.plan("SELECT * FROM range(100000000000)")) for _ in range(2)]
    with pytest.raises(Exception, match="All 2 results"):
        bob.plan("SELECT 1")
    assert ann.value("SELECT 1") == 1
    for reader in stalled:
        reader.cancel()


def test_the_command_keeps_comments_and_refuses_what_a_server_would(users):
    users.path.write_text(
        "# The analysts\r\n[groups.bi]\r\nread = 'paimon'\r\n" + users.path.read_text()
    )
    users.do("add", "ann@example.com", "--no-password", "--group", "bi")
    before = users.path.read_text()
    assert before.startswith("# The analysts")
    for words, typed, cause in [
        (["add", "root"], "long enough\n", "already exists"),
        (["add", "bob"], "short\n", "at least 8"),
        (["add", "a:b", "--no-password"], "", "':'"),
        (["add", "bob", "--no-password", "--group", "by"], "", "Did you mean `bi`"),
        (["add", "bob", "--no-password", "--read", "a.b.c.d"], "", "not a scope"),
        (["token", "bob"], "", "no user `bob`"),
    ]:
        done = users.run(*words, typed=typed)
        assert done.returncode == 1 and cause in done.stderr and not done.stdout
    assert users.path.read_text() == before


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[users.a]\npassword = 'hunter22'", "not an argon2 hash"),
        ("[users.a]\npassword = hunter22", "line 2"),
        ("[users.a]\nraed = ['*']", "Did you mean `read`"),
        ("[user.a]", "Did you mean `users`"),
    ],
)
def test_a_bad_users_file_stops_a_start_but_not_a_running_server(
    start_server, server, db, users, text, cause
):
    users.path.write_text(text)
    assert db.value("SELECT 1") == 1
    assert cause in server.log() and "hunter22" not in server.log()
    with pytest.raises(RuntimeError, match=cause):
        start_server("--users-file", str(users.path))


def test_the_shell_logs_in(binary, server, users):
    def shell(*flags, **variables):
        command = [binary, "sql", "--server", server.address, *flags, "--format", "csv"]
        sql = "SELECT DISTINCT user_name FROM sys.queries"
        environment = {**os.environ, **variables}
        done = subprocess.run(command, input=sql, env=environment, capture_output=True, text=True)
        return done.stdout + done.stderr

    assert shell("-u", "root", PAIMON_FLIGHT_PASSWORD=users.password) == "user_name\nroot\n"
    assert shell(PAIMON_FLIGHT_TOKEN=users.token("etl")) == "user_name\netl\n"
    assert "PAIMON_FLIGHT_PASSWORD" in shell("-u", "root")
    assert "needs a login" in shell()


class Provider(http.server.ThreadingHTTPServer):
    """An identity provider's key set, on loopback."""

    def __init__(self):
        provider = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps({"keys": provider.published}).encode())

        super().__init__(("127.0.0.1", 0), Handler)
        self.keys = {
            "RS256": rsa.generate_private_key(65537, 2048),
            "ES256": ec.generate_private_key(ec.SECP256R1()),
        }
        self.published = [{"kty": "oct", "kid": "HS256", "k": "a" * 64}]
        self.publish("RS256")

    def publish(self, algorithm):
        key = jwt.get_algorithm_by_name(algorithm).to_jwk(self.keys[algorithm].public_key(), True)
        self.published.append({**key, "kid": algorithm})

    def token(self, algorithm="RS256", key=None, **claims):
        usual = {"iss": "idp", "aud": "lake", "sub": "ann", "exp": int(time.time()) + 600}
        claims = {name: value for name, value in (usual | claims).items() if value is not None}
        return jwt.encode(claims, key or self.keys.get(algorithm), algorithm, {"kid": algorithm})


@pytest.fixture
def provider():
    with Provider() as provider:
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        yield provider
        provider.shutdown()


@pytest.fixture
def jwt_server(start_server, users, provider):
    users.path.write_text("[groups.etl]\nwrite = ['paimon.default']\n")
    flags = ["--jwks", f"http://127.0.0.1:{provider.server_port}/keys", "--jwt-issuer", "idp"]
    return start_server("--users-file", str(users.path), *flags, "--jwt-audience", "lake")


def test_a_jwt_gives_the_grants_of_its_groups(jwt_server, provider, with_token):
    with with_token(jwt_server, provider.token(groups=["etl", "others"])) as ann:
        ann.run("CREATE TABLE t AS SELECT 1 AS n")
    password = provider.token(sub="bob")
    with jwt_server.connect(username="x", password=password) as bob, refused("`bob` has no read"):
        bob.run("SELECT * FROM t")


def test_a_bad_jwt_is_refused_with_its_cause(jwt_server, provider):
    now = int(time.time())
    for token, cause in [
        (provider.token(exp=now - 100), "has expired"),
        (provider.token(exp=None), "exp"),
        (provider.token(nbf=now + 100), "not valid yet"),
        (provider.token(iss="other"), "another issuer"),
        (provider.token(aud="other"), "another audience"),
        (provider.token(sub=None), "`sub`"),
        (provider.token(key=rsa.generate_private_key(65537, 2048)), "not signed"),
        (provider.token("HS256", jwt.utils.base64url_decode("a" * 64)), "not signed"),
        (provider.token("none"), "neither"),
    ]:
        with pytest.raises(UNAUTHENTICATED, match=cause):
            bearer(jwt_server, token).plan("SELECT 1")


def test_a_session_ends_with_its_jwt_and_new_keys_are_picked_up(jwt_server, provider):
    # The server allows for 30 seconds between clocks.
    client = bearer(jwt_server, provider.token(exp=int(time.time()) - 26))
    client.plan("SELECT 1")
    session = RawClient(
        jwt_server, [("authorization", client.response_headers["authorization"][0])]
    )
    provider.publish("ES256")

    def has_expired():
        try:
            session.query("SELECT 1")
        except UNAUTHENTICATED as error:
            return "JWT of this session has expired" in str(error)

    eventually(has_expired)
    time.sleep(2)
    assert bearer(jwt_server, provider.token("ES256")).value("SELECT 1") == 1
