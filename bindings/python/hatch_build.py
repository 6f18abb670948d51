"""Puts the libraries into the wheel.

They are built by make, in the checkout's build folder. GPUANN_BUILD names a finished build to take
as it is instead.
"""

import os
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

LIBRARIES = "libgpuann.so.1", "gpuann_sqlite.so", "gpuann_python.so"


class Libraries(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not (build := os.environ.get("GPUANN_BUILD")):
            build = "build"
            subprocess.run(["make", "python"], cwd=self.root, check=True)
        if version == "editable":  # the package then finds the checkout's build folder
            return
        for name in LIBRARIES:
            path = Path(self.root, build, "lib", name)
            build_data["force_include"][str(path)] = f"gpuann/lib/{name}"
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")
