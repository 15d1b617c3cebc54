"""Tables unlike TPC-H's, of random rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

ROWS = 2_000_000
COLUMNS = "id BIGINT, code STRING, grp INT, amount BIGINT, score DOUBLE, label STRING"
WIDE_COLUMNS, WIDE_SHARE = 500, 20
UNCOMPACTED = {"bucket": "4", "write-only": "true"}


def rows(ids: np.ndarray, version: int) -> pa.Table:
    """`code` and `grp` follow from the id, and the rest differs between versions."""
    random, scrambled = np.random.default_rng(version), ids.astype(np.uint64) * 0x9E3779B97F4A7C15
    labels = pa.array([f"label {n}" for n in range(20)])
    columns = {
        "id": pa.array(ids, pa.int64()),
        "code": pa.array(scrambled).cast(pa.string()),
        "grp": pa.array((scrambled >> 20) % 1000).cast(pa.int32()),
        "amount": pa.array(random.integers(100_000, size=len(ids))),
        "score": pa.array(random.random(len(ids)) * 100),
        "label": labels.take(random.integers(len(labels), size=len(ids))),
    }
    return pa.table(columns)


def _widen(table: pa.Table) -> pa.Table:
    for n in range(WIDE_COLUMNS - table.num_columns):
        table = table.append_column(f"c{n}", pc.bit_wise_xor(table["amount"], n))
    return table


def _nest(table: pa.Table) -> pa.Table:
    amount, label = (table[name].combine_chunks() for name in ("amount", "label"))
    twice = np.repeat(np.arange(len(table)), 2)
    items = pa.ListArray.from_arrays(np.arange(len(table) + 1) * 2, amount.take(twice))
    owner = pa.StructArray.from_arrays([label, amount], ["name", "rank"])
    return table.append_column("items", items).append_column("owner", owner)


@dataclass(frozen=True)
class Shape:
    name: str
    title: str
    key: Sequence[str] = ("id",)
    partition: Sequence[str] = ()
    options: Mapping[str, str] = field(default_factory=lambda: UNCOMPACTED)
    columns: str = COLUMNS
    upserts: int = 4
    upserted_share: float = 0.05
    # It has one in this many of the usual rows.
    thinned: int = 1
    reshape: Callable[[pa.Table], pa.Table] = lambda table: table
    # What follows the table's name in a query, and what the aggregate sums.
    version: str = ""
    measure: str = "amount"

    def commits(self, usual_rows: int) -> Iterator[pa.Table]:
        count, random = usual_rows // self.thinned, np.random.default_rng(0)
        yield self.reshape(rows(np.arange(count), 0))
        for version in range(1, self.upserts + 1):
            chosen = np.flatnonzero(random.random(count) < self.upserted_share)
            yield self.reshape(rows(chosen, version))


SHAPES = [
    Shape("string-key", "Random string key", key=("code",)),
    Shape("composite-key", "Composite key", key=("grp", "code")),
    Shape("one-bucket", "One bucket", options={**UNCOMPACTED, "bucket": "1"}),
    Shape(
        "partitions",
        "1,000 tiny partitions",
        key=("grp", "id"),
        partition=("grp",),
        options={
            **UNCOMPACTED,
            "bucket": "1",
            "write-buffer-spillable": "true",
            "page-size": "8kb",
        },
        upserts=1,
        thinned=10,
    ),
    Shape("runs", "50 sorted runs", upserts=49, upserted_share=0.01),
    Shape("overwritten", "Half overwritten", upserts=1, upserted_share=0.5),
    Shape(
        "wide",
        f"{WIDE_COLUMNS} columns",
        columns=COLUMNS + "".join(f", c{n} BIGINT" for n in range(WIDE_COLUMNS - 6)),
        thinned=WIDE_SHARE,
        upserts=1,
        reshape=_widen,
        measure="c7 + c400",
    ),
    Shape(
        "nested",
        "Nested types",
        columns=f"{COLUMNS}, items ARRAY<BIGINT>, owner ROW<name STRING, rank BIGINT>",
        reshape=_nest,
        measure="owner.rank + cardinality(items)",
    ),
    Shape("orc", "ORC", options={**UNCOMPACTED, "file.format": "orc"}),
    Shape(
        "vectors",
        "Deletion vectors",
        options={"bucket": "4", "deletion-vectors.enabled": "true"},
        upserts=1,
    ),
    Shape("travel", "Time travel", version=" VERSION AS OF 3"),
]
