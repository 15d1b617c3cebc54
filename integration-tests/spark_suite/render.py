"""Arrow results as the text in which Spark's tests record theirs."""

from __future__ import annotations

import datetime as dt
import math
import re
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
from pyarrow import types

ZONE = "America/Los_Angeles"
NAMES = {
    "null": "void",
    "bool": "boolean",
    "int8": "tinyint",
    "int16": "smallint",
    "int32": "int",
    "int64": "bigint",
    "date32[day]": "date",
}
DAYS_IN_400_YEARS = 146_097
MONTHS_ALONE = re.compile(r"(-?\d+) years(?: (-?\d+) months)?|(-?\d+) months|\b0 seconds")
MICROS_IN_DAY = 86_400_000_000


def type_name(kind: pa.DataType) -> str:
    """Spark's name, without the names of fields or the units of an interval."""
    if types.is_map(kind):
        return f"map<{type_name(kind.key_type)},{type_name(kind.item_type)}>"
    if types.is_list(kind):
        return f"array<{type_name(kind.value_type)}>"
    if types.is_struct(kind):
        return f"struct<{','.join(type_name(field.type) for field in kind)}>"
    if types.is_decimal(kind):
        return f"decimal({kind.precision},{kind.scale})"
    if types.is_timestamp(kind):
        return "timestamp" if kind.tz else "timestamp_ntz"
    if types.is_duration(kind) or "interval" in str(kind):
        return "interval"
    return NAMES.get(str(kind), str(kind))


def has_types(schema: pa.Schema, recorded: str) -> bool:
    """Names are not compared, and may hold any character, so each is skipped up to a `:`."""

    def pattern(kind: pa.DataType) -> str:
        if types.is_map(kind):
            return f"map<{pattern(kind.key_type)},{pattern(kind.item_type)}>"
        if types.is_list(kind):
            return f"array<{pattern(kind.value_type)}>"
        if types.is_struct(kind):
            return "struct<" + ",".join(f"(?>.*?:{pattern(f.type)}(?=[,>]))" for f in kind) + ">"
        text = r"(?:string|(?:var)?char\(\d+\))"
        name = type_name(kind)
        return {"interval": "interval[a-z ]*", "string": text}.get(name, re.escape(name))

    return re.fullmatch(pattern(pa.struct(list(schema))), recorded, re.DOTALL) is not None


def lines(result: pa.Table, recorded_schema: str) -> list[str]:
    columns = (_texts(column.combine_chunks(), nested=False) for column in result.columns)
    rows = "\n".join("\t".join(row) for row in zip(*columns, strict=True))
    if re.search(r"[:<,]interval (year|month)", recorded_schema):
        rows = MONTHS_ALONE.sub(_year_month, rows)
    return rows.split("\n")


def _year_month(interval: re.Match[str]) -> str:
    """Clients get a year-month interval as a mixed one, so only Spark's schema tells them apart."""
    years, months = (int(count or 0) for count in (interval[1], interval[2] or interval[3]))
    return f"{'-' * (min(years, months) < 0)}{abs(years)}-{abs(months)}"


def _texts(array: pa.Array, nested: bool) -> list[str]:
    null = "null" if nested else "NULL"
    valid = array.is_valid().to_pylist()
    return [text if ok else null for ok, text in zip(valid, _values(array, nested), strict=True)]


def _values(array: pa.Array, nested: bool) -> list[str]:
    kind = array.type
    if types.is_struct(kind):
        fields = [
            [f'"{f.name}":{v}' for v in _texts(array.field(i), True)] for i, f in enumerate(kind)
        ]
        return ["{" + ",".join(row) + "}" for row in zip(*fields, strict=True)]
    if types.is_map(kind) or types.is_list(kind):
        ends = array.offsets.to_pylist()
        spans = [slice(start, end) for start, end in zip(ends, ends[1:], strict=False)]
        if not types.is_map(kind):
            items = _texts(array.values, True)
            return ["[" + ",".join(items[span]) + "]" for span in spans]
        pairs = zip(*(_texts(array.values.field(i), True) for i in (0, 1)), strict=True)
        items = [f"{key}:{value}" for key, value in pairs]
        return ["{" + ",".join(sorted(items[span])) + "}" for span in spans]
    if types.is_timestamp(kind):
        array = array.cast(pa.timestamp("us", kind.tz), safe=False)
    if types.is_timestamp(kind) or types.is_duration(kind):
        array = array.view(pa.int64())
    elif types.is_date(kind):
        array = array.view(pa.int32())
    elif types.is_string(kind):
        array = array.view(pa.binary())
    return ["" if value is None else _text(value, kind, nested) for value in array.to_pylist()]


def _text(value: Any, kind: pa.DataType, nested: bool) -> str:
    if types.is_boolean(kind):
        return str(value).lower()
    if types.is_floating(kind):
        return _float(np.float32(value) if types.is_float32(kind) else value)
    if types.is_decimal(kind):
        return f"{value:f}"
    if isinstance(value, bytes):
        text = value.decode(errors="replace")
        return f'"{text}"' if nested and types.is_string(kind) else text
    if types.is_date(kind):
        return _moment(value * MICROS_IN_DAY, False).partition(" ")[0]
    if types.is_timestamp(kind):
        return _moment(value, kind.tz is not None)
    if types.is_duration(kind):
        days, micros = divmod(abs(value), MICROS_IN_DAY)
        clock = dt.datetime.min + dt.timedelta(microseconds=micros)
        return f"{'-' * (value < 0)}{days} {clock:%H:%M:%S.%f}000"
    return _mixed_interval(value) if isinstance(value, pa.MonthDayNano) else str(value)


def _float(value: Any) -> str:
    if not math.isfinite(value):
        return str(value).replace("nan", "NaN").replace("inf", "Infinity")
    if value == 0 or 1e-3 <= abs(value) < 1e7:
        return np.format_float_positional(value, trim="0")
    digits, exponent = np.format_float_scientific(value, trim="0").split("e")
    return f"{digits}E{int(exponent)}"


def _moment(micros: int, is_instant: bool) -> str:
    # Python's years end at 9999, but the calendar repeats every 400.
    days = micros // MICROS_IN_DAY
    cycles = (
        0 if -700_000 < days < 2_900_000 else days // DAYS_IN_400_YEARS + (1 if days < 0 else -1)
    )
    since = dt.timedelta(microseconds=micros - cycles * DAYS_IN_400_YEARS * MICROS_IN_DAY)
    moment = dt.datetime(1970, 1, 1, tzinfo=dt.UTC) + since
    moment = moment.astimezone(ZoneInfo(ZONE)) if is_instant else moment
    year = moment.year + 400 * cycles
    sign = "-" if year < 0 else "+" if year > 9999 else ""
    fraction = f".{moment:%f}".rstrip("0").rstrip(".")
    return f"{sign}{abs(year):04}-{moment:%m-%d %H:%M:%S}{fraction}"


def _mixed_interval(value: pa.MonthDayNano) -> str:
    def split(amount: int, unit: int) -> tuple[int, int]:
        whole = abs(amount) // unit * (-1 if amount < 0 else 1)
        return whole, amount - whole * unit

    years, months = split(value.months, 12)
    hours, nanos = split(value.nanoseconds, 3600 * 10**9)
    minutes, nanos = split(nanos, 60 * 10**9)
    seconds = (Decimal(nanos) / 10**9).normalize()
    amounts: tuple[int | Decimal, ...] = years, months, value.days, hours, minutes, seconds
    parts = zip(amounts, ["years", "months", "days", "hours", "minutes", "seconds"], strict=True)
    return (
        " ".join(f"{Decimal(amount):f} {unit}" for amount, unit in parts if amount) or "0 seconds"
    )
