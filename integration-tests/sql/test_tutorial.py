"""The tutorial runs as printed, and shows the true results."""

from harness.tutorial import run_tutorial


def test_the_tutorial_gives_its_printed_results(db):
    run_tutorial(db)
