"""One round of generated expressions. `python -m differential` runs many."""

from contextlib import closing

from differential.cases import agrees, differences, generate
from harness.spark import Spark


def test_values_types_and_errors_are_those_of_spark(db, tmp_path):
    with closing(Spark(tmp_path)) as spark:
        found = list(differences(generate(seed=1, rounds=1), spark.rows, db))
    assert not found, "\n".join(found)


def test_the_comparison_notices_each_kind_of_difference():
    one = [["double", "1.0"]]
    assert agrees(one, [["double", "1.0000000000000002"]])
    for other in ([["float", "1.0"]], [["double", "1.1"]], [["double", "1"]], [["double", None]], [], "error"):
        assert not agrees(one, other)
    assert not agrees("[DIVIDE_BY_ZERO]", one)
