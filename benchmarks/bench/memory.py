"""The server's peak memory, as Linux reports it."""

from __future__ import annotations

import re
from pathlib import Path

from bench.report import Figure
from harness import Server

CACHE_MB = 64
# With a small cache, unused cache budget cannot hide other memory.
SMALL_CACHE = ("--cache-size", f"{CACHE_MB}MB")


def peak_megabytes(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+) kB", status)
    return int(kilobytes) // 1024


def peak(work: str, server: Server, limit_mb: int | None = None) -> Figure:
    """For a server started with `SMALL_CACHE`. The limit is on memory beyond the cache."""
    megabytes = peak_megabytes(server.process.pid)
    return Figure(
        f"{work}, peak server memory",
        result=f"{megabytes} MB with a {CACHE_MB} MB cache",
        target=f"under cache + {limit_mb} MB" if limit_mb else "",
        met=megabytes - CACHE_MB < limit_mb if limit_mb else None,
    )
