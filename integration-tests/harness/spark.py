"""Spark 3.5 in ANSI mode, as the oracle for expressions."""

import os
from pathlib import Path

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

Rows = list[list[str | None]]


class Spark:
    """One local session. Queries over VALUES are answered by its optimizer, without a job."""

    def __init__(self, folder: Path) -> None:
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        settings = {
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
            "spark.driver.host": "127.0.0.1",
            "spark.local.dir": str(folder),
            "spark.sql.ansi.enabled": "true",
            "spark.sql.codegen.wholeStage": "false",
            "spark.sql.legacy.timeParserPolicy": "CORRECTED",
            "spark.sql.session.timeZone": "UTC",
            "spark.sql.shuffle.partitions": "1",
            "spark.sql.warehouse.dir": str(folder / "warehouse"),
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
        }
        self._session = (
            SparkSession.builder.master("local[1]").config(map=dict(settings)).getOrCreate()
        )
        self._session.sparkContext.setLogLevel("OFF")

    def rows(self, sql: str, zone: str = "UTC") -> Rows | str:
        """The rows of a query whose columns are all strings, or the message of its error."""
        self._session.conf.set("spark.sql.session.timeZone", zone)
        try:
            result = self._session._jsparkSession.sql(sql).collectAsList()
        except (PySparkException, Py4JJavaError) as error:
            return str(getattr(error, "java_exception", error))
        return [[row.getString(column) for column in range(row.size())] for row in result]

    def close(self) -> None:
        self._session.stop()
