"""Compares what engines answered. A time counts only if its answer is right."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from harness.client import Row

Answer = list[Row]
LARGEST_COMPARED_BY_ROW = 1000


class WrongAnswerError(Exception):
    pass


def summarise(result: pa.Table) -> Answer:
    """A small result's rows, or a large one's row count and a checksum of each column."""
    if result.num_rows > LARGEST_COMPARED_BY_ROW:
        return [(result.num_rows, *map(_checksum, result.columns))]
    return list(zip(*(column.to_pylist() for column in result.columns), strict=True))


def check(work: str, actual: object, expected: object) -> None:
    if not _same(actual, expected):
        raise WrongAnswerError(f"{work}: got {actual}, expected {expected}")


def check_agreement(work: str, answers: Mapping[str, Sequence[Answer]]) -> None:
    """Each engine answered the same statements in order, though a slow one may stop early."""
    reference = max(answers, key=lambda engine: len(answers[engine]))
    for engine, given in answers.items():
        for actual, expected in zip(given, answers[reference], strict=False):
            check(f"{work}, {engine} against {reference}", actual, expected)


def _checksum(column: pa.ChunkedArray) -> object:
    if pa.types.is_nested(column.type):
        return len(column) - column.null_count
    if pa.types.is_floating(column.type):
        column = pc.floor(column).cast(pa.int64())
    elif pa.types.is_date(column.type):
        column = column.cast(pa.int32())
    elif not (pa.types.is_integer(column.type) or pa.types.is_decimal(column.type)):
        column = pc.binary_length(column.cast(pa.large_string()))
    return pc.sum(column).as_py()


def _same(a: object, b: object) -> bool:
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    if isinstance(a, Decimal | float) and isinstance(b, Decimal | float):
        # Engines round an average differently, at the sixth decimal or later.
        return math.isclose(a, b, rel_tol=1e-13, abs_tol=2e-6)
    return a == b
