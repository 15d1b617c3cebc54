"""Browsing a catalog of thousands of tables, each time on a newly started server."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import Literal

import pyarrow.compute as pc

from bench.answers import check
from bench.context import Context
from bench.engines import timed
from bench.report import Figure, under
from harness import Client

STARTS = 3
INFORMATION_SCHEMA = "SELECT * FROM information_schema.tables WHERE table_schema = 'default'"


def run(context: Context) -> Iterator[Figure]:
    listings: dict[str, Callable[[Client], int]] = {
        "GetTables": partial(_get_objects, "tables"),
        "GetTables with schemas": partial(_get_objects, "all"),
        "`SHOW TABLES`": lambda client: client.query("SHOW TABLES").num_rows,
        "`information_schema.tables`": lambda client: client.query(INFORMATION_SCHEMA).num_rows,
    }
    for work, count_tables in listings.items():
        times = []
        for _ in range(STARTS):
            with context.serve(context.data.many_tables()) as server, server.connect() as client:
                seconds, tables = timed(partial(count_tables, client))
            check(work, tables, context.data.tables)
            times.append(seconds)
        yield under(f"{work}, {context.data.tables:,} tables", median(times), 1)


def _get_objects(depth: Literal["tables", "all"], client: Client) -> int:
    catalogs = client.connection.adbc_get_objects(depth=depth, db_schema_filter="default")
    schemas = pc.list_flatten(catalogs.read_all()["catalog_db_schemas"])
    return len(pc.list_flatten(pc.struct_field(schemas, "db_schema_tables")))
