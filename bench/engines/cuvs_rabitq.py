"""Calls cuVS's IVF-RaBitQ through cuvs_rabitq.cpp, which is compiled on first need.

That takes g++, CUDA's headers and those in cuVS's wheels. CUVS_RABITQ_LIBRARY names the compiled
file, if it is not to be build/lib/cuvs_rabitq.so.
"""

import ctypes
import functools
import importlib.util
import os
import subprocess
from collections.abc import Callable
from ctypes import c_int64, c_void_p
from pathlib import Path

from torch import Tensor

from bench.datasets.workloads import address

MODES = {"4-bit queries": 2, "8-bit queries": 3, "fp16 tables": 0, "fp32 tables": 1}

_SOURCE = Path(__file__).resolve().with_suffix(".cpp")


def _package(name: str) -> str:
    spec = importlib.util.find_spec(name)
    if spec is None or not spec.submodule_search_locations:
        raise ModuleNotFoundError(f"there is no package {name}")
    return spec.submodule_search_locations[0]


def compile_library(output: Path) -> None:
    cuvs, raft, rmm, logger = map(_package, ("libcuvs", "libraft", "librmm", "rapids_logger"))
    cuda = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    headers = f"{rmm}/include/rapids", *(f"{at}/include" for at in (cuvs, raft, rmm, logger, cuda))
    command = "g++ -std=c++20 -O1 -shared -fPIC -w".split()
    command += ["-DLIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE", *(f"-I{at}" for at in headers)]
    command += [str(_SOURCE), f"-L{cuvs}/lib64", "-lcuvs", f"-L{rmm}/lib64", "-lrmm"]
    output.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run([*command, "-o", output], check=True)


@functools.cache
def library() -> ctypes.CDLL:
    """cuVS must have been loaded."""
    default = _SOURCE.parents[2] / "build/lib/cuvs_rabitq.so"
    file = Path(os.environ.get("CUVS_RABITQ_LIBRARY", default))
    if not file.exists():
        compile_library(file)
    loaded = ctypes.CDLL(str(file.resolve()))
    loaded.rabitq_build.restype = loaded.rabitq_search.restype = ctypes.c_char_p
    return loaded


def _prepare(name: str, *arguments: object) -> Callable[[], None]:
    bound = functools.partial(getattr(library(), name), *arguments)

    def call() -> None:
        if (cause := bound()) is not None:
            raise RuntimeError(f"{name}: {cause.decode(errors='replace')}")

    return call


class Index:
    """Under L2, of float32 rows. All buffers are in GPU memory, and calls only queue their work."""

    def __init__(self, resources: c_void_p, rows: Tensor, lists: int, bits: int) -> None:
        self._resources, self._handle = resources, c_void_p()
        sizes = map(c_int64, (*rows.shape, lists, bits))
        _prepare("rabitq_build", resources, address(rows), *sizes, ctypes.byref(self._handle))()

    def __del__(self) -> None:
        if self._handle:
            library().rabitq_destroy(self._handle)

    def prepare_search(
        self, queries: Tensor, ids: Tensor, distances: Tensor, probes: int, mode: int
    ) -> Callable[[], None]:
        inputs = address(queries), *map(c_int64, (*ids.shape, probes, mode))
        outputs = address(ids), address(distances)
        return _prepare("rabitq_search", self._resources, self._handle, *inputs, *outputs)
