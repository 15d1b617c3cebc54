"""Runs docs/tutorial.md, and checks each result that it prints."""

import re

from harness.client import Client
from harness.server import ROOT


def run_tutorial(db: Client) -> None:
    page = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    steps = re.findall(r"```sql\n(.*?);\n```\n\n((?:\|.*?\|\n)+)", page, re.DOTALL)
    assert len(steps) == page.count("```sql") > 0
    for statements, printed in steps:
        *setup, query = statements.split(";\n")
        db.run(*setup)
        result = db.query(query)
        header, _, *rows = [line.strip("| ").split(" | ") for line in printed.splitlines()]
        assert result.column_names == header
        shown = [
            ["NULL" if v is None else str(v) for v in row.values()] for row in result.to_pylist()
        ]
        assert shown == rows
