"""Each suite yields figures, and raises if an answer is wrong."""

from collections.abc import Callable, Iterator

from bench.context import Context
from bench.report import Figure
from bench.suites import (
    bounded,
    changes,
    cluster,
    commits,
    dashboard,
    export,
    feed,
    folding,
    formats,
    history,
    listing,
    planning,
    remote,
    scan,
    serving,
    shapes,
    tpch,
    write,
)

SUITES: dict[str, Callable[[Context], Iterator[Figure]]] = {
    "tpch": tpch.upserted,
    "tpch-settled": tpch.settled,
    "tpch-large": tpch.large,
    "cluster": cluster.run,
    "shapes": shapes.run,
    "dashboard": dashboard.run,
    "scan-java": scan.java_files,
    "scan-own": scan.own_files,
    "write": write.run,
    "commits": commits.run,
    "folding": folding.run,
    "changes": changes.run,
    "history": history.run,
    "feed": feed.run,
    "serving": serving.run,
    "export": export.run,
    "listing": listing.run,
    "formats": formats.run,
    "planning": planning.run,
    "remote": remote.run,
    "bounded": bounded.run,
}
