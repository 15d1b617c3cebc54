import subprocess

import pytest

PASSWORD = "correct horse: ünï"


class Users:
    """Runs `paimon-flight user` on one file."""

    password = PASSWORD

    def __init__(self, binary, path):
        self.binary, self.path = binary, path

    def run(self, *words, typed=PASSWORD + "\n"):
        command = [self.binary, "user", *words, "--users-file", self.path]
        return subprocess.run(command, input=typed, capture_output=True, text=True)

    def do(self, *words, **options):
        done = self.run(*words, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def token(self, name, *grants):
        """Adds a user who has only an API token."""
        self.do("add", name, "--no-password", *grants)
        return self.do("token", name)


@pytest.fixture
def users(binary, tmp_path):
    users = Users(binary, tmp_path / "users.toml")
    users.do("add", "root", "--admin", "*")
    return users


@pytest.fixture
def server(start_server, users):
    return start_server("--users-file", str(users.path))


@pytest.fixture
def db(server):
    with server.connect(username="root", password=PASSWORD) as client:
        yield client


@pytest.fixture
def with_token():
    def connect(server, token):
        return server.connect(**{"adbc.flight.sql.authorization_header": f"Bearer {token}"})

    return connect


@pytest.fixture
def user(server, users, with_token):
    """Connects as a new user: `user("ann", "--read", "paimon.sales")`."""
    clients = []

    def connect(name, *grants):
        clients.append(with_token(server, users.token(name, *grants)))
        return clients[-1]

    yield connect
    for client in clients:
        client.connection.close()
