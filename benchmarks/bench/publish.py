"""Puts a suite's figures into `docs/performance.md`, with the chart and the list of misses."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence

from bench.report import OURS, Figure, markdown
from harness import ROOT

PAGE = ROOT / "docs/performance.md"
CHART = ROOT / "docs/tpch.svg"
COLOURS = {OURS: "#0b62d6", "paimon-rust": "#d9480f", "spark": "#862e9c", "duckdb": "#868e96"}
LEFT, TOP, WIDTH, ROW = 120, 50, 620, 18
# The axis runs from 10 ms to 100 s.
FIRST_DECADE, DECADES = -2, 4


def publish(suite: str, figures: Sequence[Figure], machine: str) -> None:
    page = _replace(PAGE.read_text(), "machine", machine)
    page = _replace(page, suite, markdown(suite, figures).split("\n", 2)[2])
    misses = "| Suite | Work | Result | Target |\n| --- | --- | --- | --- |\n"
    PAGE.write_text(_replace(page, "misses", misses + "".join(_misses(page))))
    if suite == "tpch":
        CHART.write_text("\n".join(_chart([f for f in figures if len(f.seconds) > 1])) + "\n")


def _replace(page: str, name: str, text: str) -> str:
    before, rest = page.split(f"<!-- {name} -->\n")
    return f"{before}<!-- {name} -->\n{text}{rest[rest.index('<!-- end -->') :]}"


def _misses(page: str) -> Iterator[str]:
    for suite, table in re.findall(r"<!-- ([\w-]+) -->\n(.*?)<!-- end -->", page, re.DOTALL):
        for line in table.splitlines():
            if line.endswith("| NO |"):
                work, ours, *_, result, target, _ = (cell.strip() for cell in line.split("|")[1:-1])
                yield f"| {suite} | {work} | {result or ours} | {target} |\n"


def _chart(figures: Sequence[Figure]) -> Iterator[str]:
    """A dot for each engine and query, on a logarithmic axis."""

    def x(seconds: float) -> float:
        return round(LEFT + WIDTH * max(0, math.log10(seconds) - FIRST_DECADE) / DECADES, 1)

    bottom = TOP + ROW * len(figures)
    size = f'viewBox="0 0 {LEFT + WIDTH + 30} {bottom + 25}"'
    yield f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    yield '<rect width="100%" height="100%" fill="white"/>'
    for seconds in (10.0**power for power in range(FIRST_DECADE, FIRST_DECADE + DECADES + 1)):
        yield f'<path d="M{x(seconds)} {TOP - 12}V{bottom}" stroke="#dee2e6"/>'
        yield f'<text x="{x(seconds)}" y="{bottom + 15}" text-anchor="middle">{seconds:g} s</text>'
    shown = {name: colour for name, colour in COLOURS.items() if name in figures[0].seconds}
    for number, (name, colour) in enumerate(shown.items()):
        yield f'<text x="{LEFT + 130 * number}" y="20" fill="{colour}">● {name}</text>'
    for number, figure in enumerate(figures):
        y = TOP + ROW * number
        yield f'<text x="{LEFT - 12}" y="{y + 4}" text-anchor="end">{figure.work}</text>'
        for name, colour in shown.items():
            yield f'<circle cx="{x(figure.seconds[name])}" cy="{y}" r="4" fill="{colour}"/>'
    yield "</svg>"
