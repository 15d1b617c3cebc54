"""Queries from the templates, and whether two answers to one agree."""

import math
import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from adbc_driver_manager import Error as DriverError

from differential.templates import AGGREGATES, TEMPLATES, lines
from differential.values import CONSTANTS, NUMBERS, VALUES
from harness import Client

# Rows of strings, or the message of an error.
Answer = list[list[str | None]] | str
ZONES = ["UTC", "America/Los_Angeles"]


@dataclass(frozen=True)
class Case:
    sql: str
    zone: str


class Filler:
    """Fills the holes of one query, and keeps the columns that it made for them."""

    def __init__(self, rng: random.Random, rows: int, literals: float) -> None:
        self.rng, self.rows, self.literals = rng, rows, literals
        self.columns: list[list[str]] = [[str(row) for row in range(rows)]]

    def fill(self, template: str, nesting: float) -> str:
        return re.sub(r"\{(\w+)\}", lambda hole: self.hole(hole[1], nesting), template)

    def hole(self, kind: str, nesting: float) -> str:
        if kind in CONSTANTS:
            return self.rng.choice(CONSTANTS[kind])
        if kind == "number":
            kind = self.rng.choice(NUMBERS)
        if kind in TEMPLATES and self.rng.random() < nesting:
            return f"({self.fill(self.rng.choice(TEMPLATES[kind]), 0)})"
        if self.rng.random() < self.literals:
            return self.rng.choice(VALUES[kind])
        self.columns.append(self.rng.choices(VALUES[kind], k=self.rows))
        return f"col{len(self.columns)}"

    def query(self, expressions: list[str]) -> str:
        items = ", ".join(f"typeof({each}), CAST({each} AS STRING)" for each in expressions)
        rows = ", ".join(f"({', '.join(row)})" for row in zip(*self.columns, strict=True))
        return f"SELECT {items} FROM VALUES {rows}"


def generate(seed: int, rounds: int) -> Iterator[Case]:
    """Each round uses every template once."""
    rng = random.Random(seed)
    for turn in range(rounds):
        for zone in ZONES:
            scalars = [template for group in TEMPLATES.values() for template in group]
            for template in scalars[(ZONES.index(zone) + seed + turn) % 2 :: 2]:
                filler = Filler(rng, rows=rng.choice([1, 4]), literals=0.25)
                yield Case(filler.query([filler.fill(template, nesting=0.15)]), zone)
        for group in AGGREGATES:
            filler = Filler(rng, rows=rng.choice([1, 6]), literals=0)
            yield Case(filler.query([filler.fill(one, 0) for one in lines(group)]), ZONES[-1])


def same_text(expected: str | None, actual: str | None, data_type: str | None) -> bool:
    """Java's and Rust's mathematics may differ in the last digits of a float."""
    if expected is None or actual is None or data_type not in ("double", "float"):
        return expected == actual
    tolerance = 1e-12 if data_type == "double" else 1e-7
    is_close = math.isclose(float(expected), float(actual), rel_tol=tolerance, abs_tol=1e-15)
    # Java 17 prints a needless last digit for a few long numbers.
    may_differ = float(expected) != float(actual) or len(actual) > 15
    return expected == actual or (is_close and may_differ)


def agrees(expected: Answer, actual: Answer) -> bool:
    if isinstance(expected, str):
        # What Spark refuses for its types alone has no answer to differ from.
        return isinstance(actual, str) or "[DATATYPE_MISMATCH" in expected
    if isinstance(actual, str) or len(expected) != len(actual):
        return False
    return all(
        wanted[at] == got[at] and same_text(wanted[at + 1], got[at + 1], wanted[at])
        for wanted, got in zip(expected, actual, strict=True)
        for at in range(0, len(wanted), 2)
    )


def differences(
    cases: Iterator[Case], spark: Callable[[str, str], Answer], db: Client
) -> Iterator[str]:
    zone = None
    for case in cases:
        if case.zone != zone:
            zone = case.zone
            db.run(f"SET TIME ZONE '{zone}'")
        actual: Answer
        try:
            actual = [list(row) for row in db.rows(case.sql)]
        except DriverError as error:
            actual = str(error)
        expected = spark(case.sql, case.zone)
        if not agrees(expected, actual) or (isinstance(actual, str) and "INTERNAL" in actual):
            yield f"[{zone}] {case.sql}\n  Spark: {expected!s:.300}\n  ours:  {actual!s:.300}"
