"""Runs the queries of Spark's own tests against the server. `scripts/spark-suite` starts it."""
