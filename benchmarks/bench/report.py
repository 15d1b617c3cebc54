"""Figures, their targets, and the Markdown tables that show them."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

OURS = "paimon-flight"


@dataclass(frozen=True)
class Figure:
    work: str
    seconds: Mapping[str, float] = field(default_factory=dict)
    result: str = ""
    target: str = ""
    met: bool | None = None


def speedup(
    work: str, seconds: Mapping[str, float], peers: Sequence[str], target: float | None = None
) -> Figure:
    """Our speed against the fastest of `peers`, which should reach `target`."""
    goal = f"{target:g}x" if target else ""
    times = [seconds[peer] for peer in peers if peer in seconds]
    if not times:
        return Figure(work, seconds, "no peer ran", goal)
    ratio = min(times) / seconds[OURS]
    return Figure(work, seconds, f"{ratio:.1f}x", goal, ratio >= target if target else None)


def under(work: str, seconds: float, limit: float) -> Figure:
    return Figure(work, {OURS: seconds}, "", f"under {duration(limit)}", seconds < limit)


def within(work: str, seconds: float, base: float, base_name: str, limit: float) -> Figure:
    """Our time against another time of ours, of which it may be `limit` times."""
    ratio = seconds / base
    result = f"{ratio:.2f} times {base_name} ({duration(base)})"
    return Figure(work, {OURS: seconds}, result, f"at most {limit:g}", ratio <= limit)


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def markdown(title: str, figures: Sequence[Figure]) -> str:
    engines = list(dict.fromkeys(name for figure in figures for name in figure.seconds))
    rows = [["Work", *engines, "Result", "Target", "Met"]]
    for figure in figures:
        times = [duration(figure.seconds[e]) if e in figure.seconds else "" for e in engines]
        verdict = {True: "yes", False: "NO", None: ""}[figure.met]
        rows.append([figure.work, *times, figure.result, figure.target, verdict])
    rows.insert(1, ["---"] * len(rows[0]))
    lines = ("| " + " | ".join(row) + " |" for row in rows)
    return f"### {title}\n\n" + "\n".join(lines) + "\n"


def progress(message: str) -> None:
    print(f"  {message}", file=sys.stderr, flush=True)
