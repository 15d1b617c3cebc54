"""Runs the real binary and real Java Paimon, for the integration tests and the benchmarks."""

from harness.client import Client, refused
from harness.oracle import PAIMON_VERSIONS, JavaError, JavaPaimon
from harness.server import ROOT, Server

__all__ = ["PAIMON_VERSIONS", "ROOT", "Client", "JavaError", "JavaPaimon", "Server", "refused"]
