import subprocess

import pytest


@pytest.fixture
def cli(binary, server, tmp_path):
    """Runs a subcommand against the server, in `tmp_path`, and checks its exit code."""

    def run(command, *args, code=0, stdin=b""):
        done = subprocess.run(
            [binary, command, "--server", server.address, *map(str, args)],
            input=stdin,
            capture_output=True,
            cwd=tmp_path,
        )
        done.err = done.stderr.decode()
        done.out = done.stdout.decode(errors="replace")
        assert done.returncode == code, done.err
        return done

    return run
