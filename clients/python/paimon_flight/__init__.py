"""Spark SQL on Apache Paimon tables, from a notebook or a script.

with paimon_flight.connect("./warehouse") as db, db.cursor() as cursor:
    cursor.execute("SHOW TABLES")
"""

from __future__ import annotations

import os
from collections.abc import Mapping

import adbc_driver_flightsql
from adbc_driver_manager import AdbcConnection, dbapi

from paimon_flight.server import PrivateServer

__all__ = ["Connection", "connect"]


class Connection(dbapi.Connection):
    """An ADBC connection. Closing it stops its server."""

    def __init__(self, server: PrivateServer, autocommit: bool) -> None:
        self._server = server
        login = {"adbc.flight.sql.authorization_header": f"Bearer {server.token}"}
        database = adbc_driver_flightsql.connect(server.uri, db_kwargs=login)
        super().__init__(database, AdbcConnection(database), autocommit=autocommit)

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._server.stop()


def connect(
    warehouse: str | os.PathLike[str] = "./warehouse",
    *,
    conf: Mapping[str, str] | None = None,
    autocommit: bool = True,
) -> Connection:
    """Opens a warehouse, creating it if it is missing.

    `conf` holds Spark settings, such as further catalogs. Without `autocommit`, changes wait for
    `commit()`.
    """
    server = PrivateServer(os.path.expanduser(warehouse), conf or {})
    try:
        return Connection(server, autocommit)
    except BaseException:
        server.stop()
        raise
