"""Ports for services that must know theirs before they start."""

import socket

from harness.server import HOST


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])
