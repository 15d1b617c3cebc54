"""The statements of Spark's `sql-tests`, with the answers that Spark recorded for them."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass
from fnmatch import fnmatch
from zipfile import ZipFile

RESULTS = "sql-tests/results/"
SUFFIX = ".sql.out"

FAMILIES = {
    "subquery": "subquery/* cte table-aliases inline-table",
    "join": "*-join join-* pivot unpivot table-valued-functions",
    "grouping": "group-* grouping_set having count column-resolution-* order-by-* limit",
    "set operation": "union except except-all intersect-all",
    "window": "window",
    "function": "*-functions array map struct bitwise cast try_* date timestamp timestamp-?tz "
    "interval extract math ceil-floor-* literals operators *like* null-* comparator percentiles "
    "linear-regression decimalArithmeticOperations datetime-formatting datetime-parsing",
}
# These need functions written in Scala, or are ports of another database's tests.
OTHER_FOLDERS = ("udf/", "udaf/", "udtf/", "postgreSQL/", "typeCoercion/", "timestampNTZ/")

CASE = re.compile(
    r"^-- !query\n(.*?)\n-- !query schema\n(.*?)\n-- !query output\n(.*?)\n(?=\n\n-- !query\n|\Z)",
    re.DOTALL | re.MULTILINE,
)
EXCEPTION = re.compile(r"(?:[a-z]+\.)+\w*(?:Exception|Error)\b")
BAD_VALUE = re.compile(r"Arithmetic|NumberFormat|DateTime|IndexOutOfBounds")


@dataclass(frozen=True)
class Case:
    file: str
    sql: str
    schema: str
    output: str

    @property
    def name(self) -> str:
        """Stable across runs, without quoting Spark's text."""
        return f"{self.file}#{hashlib.sha256(self.sql.encode()).hexdigest()[:6]}"

    @property
    def fails(self) -> bool:
        return self.schema == "struct<>" and EXCEPTION.match(self.output) is not None

    @property
    def fails_on_a_value(self) -> bool:
        """Whether Spark accepts the statement, and then meets an overflow or the like."""
        return self.fails and BAD_VALUE.search(self.output.partition("\n")[0]) is not None

    @property
    def is_query(self) -> bool:
        return re.match(r"(?i)\s*(set|explain|show|desc)", self.sql) is None and (
            self.fails or self.schema != "struct<>"
        )


def files(jar: ZipFile, patterns: list[str]) -> list[str]:
    """The files that match, or those of `FAMILIES`. One recorded in ANSI mode replaces its twin."""
    results = (name for name in jar.namelist() if name.startswith(RESULTS))
    names = {n.removeprefix(RESULTS).removesuffix(SUFFIX) for n in results if n.endswith(SUFFIX)}
    others = tuple(f for f in OTHER_FOLDERS if not any(p.startswith(f) for p in patterns))
    names = {name for name in names if not name.startswith(others)}
    patterns = patterns or " ".join(FAMILIES.values()).split()
    chosen = (n for n in names if any(fnmatch(n.removeprefix("ansi/"), p) for p in patterns))
    return sorted(name for name in chosen if f"ansi/{name}" not in names)


def family(file: str) -> str:
    name = file.removeprefix("ansi/")
    found = (f for f, globs in FAMILIES.items() if any(fnmatch(name, g) for g in globs.split()))
    return next(found, "other")


def cases(jar: ZipFile, file: str) -> list[Case]:
    text = jar.read(RESULTS + file + SUFFIX).decode(errors="replace")
    return [Case(file, *match.groups()) for match in CASE.finditer(text)]
