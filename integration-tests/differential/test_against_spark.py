"""One round of generated expressions. `python -m differential` runs many."""

from contextlib import closing
from pathlib import Path

from differential.cases import Answer, agrees, differences, generate
from harness import Client
from harness.spark import Spark


def test_values_types_and_errors_are_those_of_spark(db: Client, tmp_path: Path) -> None:
    with closing(Spark(tmp_path)) as spark:
        found = list(differences(generate(seed=1, rounds=1), spark.rows, db))
    assert not found, "\n".join(found)


def test_the_comparison_notices_each_kind_of_difference() -> None:
    one: Answer = [["double", "1.0"]]
    assert agrees(one, [["double", "1.0000000000000002"]])
    for row in ("float", "1.0"), ("double", "1.1"), ("double", "1"), ("double", None):
        assert not agrees(one, [list(row)])
    assert not agrees(one, [])
    assert not agrees(one, "error")
    assert not agrees("[DIVIDE_BY_ZERO]", one)
