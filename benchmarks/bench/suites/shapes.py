"""An aggregate, a lookup and an export on tables of many shapes."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bench.context import Context, Timings
from bench.engines import RUST
from bench.report import OURS, Figure, speedup
from bench.shapes import ROWS, SHAPES, Shape, rows

TARGET = 2
STARTS, EXPORTS = 3, 3


def run(context: Context) -> Iterator[Figure]:
    for shape in SHAPES:
        timings, warehouse = Timings(), context.data.shaped(shape)
        stored = round(ROWS * context.data.scale) // shape.thinned
        ids = np.random.default_rng(2).integers(stored, size=20)
        statements = {
            "aggregate": [aggregate(shape, STARTS + n) for n in range(context.repeats + 1)],
            "lookup": [_lookup(shape, row) for row in rows(ids, 0).to_pylist()],
            "`SELECT *`": [f"SELECT * FROM t{shape.version}"] * (EXPORTS + 1),
        }
        for name in (OURS, *context.only(RUST)):
            for start in range(STARTS):
                with context.start(name, warehouse) as engine:
                    timings.query("first aggregate", name, engine, aggregate(shape, start))
                    for work, (warm_up, *repeats) in statements.items() if start == 0 else ():
                        engine.query(warm_up)
                        for sql in repeats:
                            timings.query(work, name, engine, sql)
        for work in timings.works():
            yield speedup(f"{shape.title}: {work}", timings.medians(work), [RUST], TARGET)


def aggregate(shape: Shape, n: int) -> str:
    return (
        f"SELECT label, count(*), sum({shape.measure}) FROM t{shape.version}"
        f" WHERE score < {50 + n % 50} GROUP BY label ORDER BY label"
    )


def _lookup(shape: Shape, row: dict[str, object]) -> str:
    key = " AND ".join(f"{name} = {row[name]!r}" for name in shape.key)
    return f"SELECT * FROM t{shape.version} WHERE {key}"
