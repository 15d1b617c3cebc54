"""Short spellings for the stock ADBC driver."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import pyarrow as pa
from adbc_driver_flightsql import dbapi
from adbc_driver_manager import Error

Row = tuple[Any, ...]


class Client:
    """An autocommit connection. `connection` is the driver's own."""

    def __init__(self, uri: str, **db_kwargs: str) -> None:
        self.connection = dbapi.connect(uri, db_kwargs=db_kwargs, autocommit=True)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def query(self, sql: str, parameters: Sequence[Any] | None = None) -> pa.Table:
        with self.connection.cursor() as cursor:
            cursor.execute(sql, parameters)
            return cursor.fetch_arrow_table()

    def run(self, *statements: str) -> None:
        for sql in statements:
            self.query(sql)

    def rows(self, sql: str, parameters: Sequence[Any] | None = None) -> list[Row]:
        columns = self.query(sql, parameters).columns
        return list(zip(*(column.to_pylist() for column in columns), strict=True))

    def value(self, sql: str, parameters: Sequence[Any] | None = None) -> Any:
        [(value,)] = self.rows(sql, parameters)
        return value

    def ingest(
        self,
        table: str,
        data: pa.Table | pa.RecordBatchReader,
        mode: Literal["append", "create", "replace", "create_append"] = "append",
    ) -> int:
        with self.connection.cursor() as cursor:
            return cursor.adbc_ingest(table, data, mode=mode)


@contextmanager
def refused(*words: str, code: str | None = None) -> Iterator[None]:
    """Expects an error whose message holds all of `words`, in any letter case.

    `code` is ADBC's name for the status, such as INVALID_ARGUMENT or NOT_FOUND. Without it, any
    code will do but those that blame the server.
    """
    try:
        yield
    except Error as error:
        missing = [word for word in words if word.lower() not in str(error).lower()]
        assert not missing, f"the error does not mention {missing}: {error}"
        actual = error.status_code.name
        accepted = actual == code if code else actual not in ("INTERNAL", "UNKNOWN", "IO")
        assert accepted, f"wrong status {actual}: {error}"
    else:
        raise AssertionError(f"expected an error that mentions {words}")
