"""Runs a file's statements, and decides whether each answer is Spark's."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa
from adbc_driver_manager import Error

from harness import Client
from spark_suite import render
from spark_suite.recorded import Case

Kind = Literal["alike", "error", "different", "both fail", "only Spark fails"]
NUMBER = re.compile(r"(-?\d+\.\d+(?:E-?\d+)?)")
TESTDATA = "CREATE TABLE testdata AS SELECT int(id) AS key, string(id) AS value FROM range(1, 101)"


@dataclass(frozen=True)
class Verdict:
    case: Case
    kind: Kind
    detail: str = ""

    @property
    def cause(self) -> str:
        """An error's message, less what changes from one query to the next."""
        message = re.sub(r"^In the view `\w+`: |\s*Did you mean.*| at Line.*", "", self.detail)
        return re.sub(r"'[^']*'|\b\d+\b", "_", message)[:100]


def run(client: Client, database: str, cases: list[Case]) -> Iterator[Verdict]:
    client.run(f"CREATE DATABASE {database}", f"USE {database}", f"SET TIME ZONE '{render.ZONE}'")
    if any(re.search(r"(?i)\btestdata\b", case.sql) for case in cases):
        client.run(TESTDATA)
    # What follows a setting that we refuse was recorded under other rules.
    refused_setting = ""
    unfilled: dict[str, str] = {}
    for case in cases:
        sql = re.sub(r"(?i)\busing\s+(parquet|json|csv|orc)\b", "USING paimon", case.sql)
        # A filesystem catalog stores no views.
        sql = re.sub(r"(?i)^(create\s+(or\s+replace\s+)?)view\b", r"\1TEMP VIEW", sql)
        try:
            result = client.query(sql)
        except (Error, pa.ArrowException, OSError) as error:
            message = re.sub(
                r"^.*?\[FlightSQL\] | \((query \w+\)|\w+; ).*", "", str(error), flags=re.DOTALL
            )
            if re.match(r"(?i)\s*set\b", sql) and not case.fails:
                refused_setting = message
            elif insert := re.match(r"(?i)\s*insert into (\w+)", sql):
                unfilled |= {} if case.fails else {insert[1]: message}
            elif case.is_query:
                yield Verdict(case, "both fail" if case.fails else "error", message)
            continue
        if restored := re.match(r"(?i)\s*(?:re)?set\s+([\w.]+)", sql):
            refused_setting = (
                "" if restored[1].lower() in refused_setting.lower() else refused_setting
            )
        if case.is_query:
            verdict = _judge(case, result)
            failed = (error for name, error in unfilled.items() if re.search(rf"\b{name}\b", sql))
            cause = refused_setting or next(failed, "")
            is_consequence = verdict.kind == "different" and cause and not case.fails
            yield Verdict(case, "error", cause) if is_consequence else verdict


def _judge(case: Case, result: pa.Table) -> Verdict:
    ours = render.lines(result, case.schema)
    shown = "\n".join([render.type_name(pa.struct(list(result.schema))), *ours])
    if case.fails:
        return Verdict(case, "different" if case.fails_on_a_value else "only Spark fails", shown)
    theirs = case.output.split("\n")
    is_float = re.search(r"[:<,](double|float)[,>]", case.schema) is not None
    same_rows = _same(sorted(_trimmed(ours)), sorted(_trimmed(theirs)), is_float)
    alike = render.has_types(result.schema, case.schema) and same_rows
    alike = alike and _same_order(case.sql, result.column_names, ours, theirs)
    return Verdict(case, "alike") if alike else Verdict(case, "different", shown)


def _trimmed(lines: list[str]) -> list[str]:
    """Spark's records lose white space at their end, and so rows that are nothing else."""
    return [line.rstrip() for line in lines if line.strip()]


def _same(ours: list[str], theirs: list[str], is_float: bool) -> bool:
    """The last digit of a floating-point result depends on the order in which rows are added."""
    if ours == theirs or not is_float:
        return ours == theirs
    a, b = (NUMBER.split("\n".join(lines)) for lines in (ours, theirs))
    numbers = zip(map(float, a[1::2]), map(float, b[1::2]), strict=False)
    return a[::2] == b[::2] and all(math.isclose(x, y, rel_tol=1e-14) for x, y in numbers)


def _same_order(sql: str, names: list[str], ours: list[str], theirs: list[str]) -> bool:
    """Ties may fall either way, so only the leading sort keys that the result shows must agree."""
    while (flatter := re.sub(r"\([^()]*\)", "[]", sql)) != sql:
        sql = flatter
    order = re.search(r"(?is)\border\s+by\s+(.*?)(\s+(limit|offset)\b.*)?$", sql)
    if order is None or _trimmed(ours) == _trimmed(theirs):
        return True
    names, shown = [name.lower() for name in names], []
    for item in order[1].lower().split(","):
        key = re.sub(r"^\w+\.|\s+(asc|desc|nulls)\b.*", "", item.strip(), flags=re.DOTALL)
        if key == "all":
            shown = list(range(len(names)))
        elif key.isdigit() or names.count(key) == 1:
            shown.append(int(key) - 1 if key.isdigit() else names.index(key))
        else:
            break
    a, b = (
        [[(line.split("\t") + [""] * len(names))[i] for i in shown] for line in _trimmed(lines)]
        for lines in (ours, theirs)
    )
    return a == b
