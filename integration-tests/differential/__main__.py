"""Compares many generated expressions with Spark, and prints those that differ."""

import argparse
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from differential.cases import differences, generate
from harness import ROOT, Server
from harness.spark import Spark


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/debug/paimon-flight")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=20, help="each has about 300 queries")
    options = parser.parse_args()
    cases, count = list(generate(options.seed, options.rounds)), 0
    with tempfile.TemporaryDirectory() as folder, closing(Spark(Path(folder))) as spark:
        server = Server(options.binary.resolve(), Path(folder) / "paimon")
        try:
            with server.connect() as db:
                for difference in differences(iter(cases), spark.rows, db):
                    print(difference, flush=True)
                    count += 1
        finally:
            server.kill()
    print(f"{count} of {len(cases)} queries differ")
    return int(count > 0)


if __name__ == "__main__":
    sys.exit(main())
