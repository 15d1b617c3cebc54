"""Creates a table, loads, upserts and queries it through ADBC.

pip install adbc-driver-flightsql pyarrow
python example.py [HOST:PORT]
"""

import sys

import pyarrow as pa
from adbc_driver_flightsql import dbapi


def main(address: str = "127.0.0.1:32010") -> None:
    with dbapi.connect(f"grpc://{address}", autocommit=True) as db, db.cursor() as cursor:
        cursor.execute("""
            CREATE TABLE IF NOT EXISTS stock (id BIGINT, item STRING, quantity BIGINT)
            TBLPROPERTIES ('primary-key' = 'id')
        """)
        rows = {"id": [1, 2, 3], "item": ["bolt", "nut", "washer"], "quantity": [40, 5, 0]}
        cursor.adbc_ingest("stock", pa.table(rows), mode="append")
        # A row with an existing key replaces the old one.
        cursor.execute("INSERT INTO stock VALUES (?, ?, ?)", (2, "nut", 75))

        cursor.execute("SELECT item, quantity FROM stock WHERE quantity > ? ORDER BY id", (0,))
        for item, quantity in cursor.fetchall():
            print(item, quantity)


if __name__ == "__main__":
    main(*sys.argv[1:])
