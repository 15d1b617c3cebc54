"""Puts the binary in the wheel. `scripts/package` builds it first."""

import os
import sysconfig
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BinaryHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        binary = os.environ.get("PAIMON_FLIGHT_BIN")
        if not binary:
            raise RuntimeError("Run scripts/package, or set PAIMON_FLIGHT_BIN to the binary")
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data["shared_scripts"] = {binary: "paimon-flight"}
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{platform}"
