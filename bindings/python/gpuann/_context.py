"""Devices, threads and budgets."""

import ctypes
import os
from dataclasses import dataclass
from typing import Any

from . import _abi, _foreign
from ._errors import UnavailableError
from ._options import to_record, to_struct


@dataclass(frozen=True, kw_only=True)
class Limits:
    max_dimension: int
    max_lists: int
    max_devices: int
    max_k: int
    max_rows: int


@dataclass(frozen=True, kw_only=True)
class GpuInfo:
    name: str
    compute_capability: int
    multiprocessors: int
    memory_bytes: int
    memory_bytes_per_second: int


@dataclass(frozen=True, kw_only=True)
class ContextInfo:
    devices: str
    device_count: int
    gpu_count: int
    threads: int
    fallback_reason: str
    gpu_bytes: int
    gpu_scratch_bytes: int
    gpu_peak_bytes: int
    host_bytes: int
    host_peak_bytes: int


def limits() -> Limits:
    """The largest sizes that the library takes."""
    _abi.check("get_limits", ctypes.byref(found := _abi.Limits()))
    return to_record(Limits, found)


def gpus() -> list[GpuInfo]:
    """The GPUs that this process can see. If none is used, Context().info() says why."""
    found: list[GpuInfo] = []
    while True:
        try:
            _abi.check("get_gpu_info", len(found), ctypes.byref(info := _abi.GpuInfo()))
        except UnavailableError:
            return found
        found.append(to_record(GpuInfo, info))
        if len(found) == info.gpu_count:
            return found


class Context:
    """Devices, threads and memory, shared by any number of indexes. Give it as `device`.

    `devices` is "auto", "cpu", "cuda", "cuda:1", or several joined by commas.
    """

    def __init__(
        self,
        devices: str = "auto",
        *,
        threads: int | None = None,
        scratch_bytes: int | None = None,
        gpu_budget_bytes: int | None = None,
        host_budget_bytes: int | None = None,
    ) -> None:
        self._asked = str(devices)
        self._options = {
            "threads": threads,
            "scratch_bytes": scratch_bytes,
            "gpu_budget_bytes": gpu_budget_bytes,
            "host_budget_bytes": host_budget_bytes,
        }
        self._handle = _abi.Handle("context")
        options = ctypes.byref(to_struct(_abi.ContextOptions, self._options))
        _abi.check("context_create", self._asked.encode(), options, self._handle.out)
        self.devices = self.info().devices
        names = self.devices.split(",")
        self._gpus = {int(name.partition(":")[2]) for name in names if name.startswith("cuda")}

    def info(self) -> ContextInfo:
        _abi.check("context_get_info", self._handle, ctypes.byref(info := _abi.ContextInfo()))
        return to_record(ContextInfo, info)

    def __repr__(self) -> str:
        return f"gpuann.Context({self.devices!r})"

    def __getstate__(self) -> tuple[str, dict[str, Any]]:
        return self._asked, self._options

    def __setstate__(self, state: tuple[str, dict[str, Any]]) -> None:
        vars(self).update(vars(_restore(*state)))


Device = Context | str | None  # or whatever str() turns into a name, such as a torch.device

_shared: dict[str, Context] = {}
os.register_at_fork(after_in_child=_shared.clear)


def context_for(device: Device, array: Any = None) -> Context:
    """With no device, it is the GPU that holds `array`, or else "auto"."""
    if isinstance(device, Context):
        return device
    if device is None:
        gpu = _foreign.gpu_of(array)
        device = "auto" if gpu is None else f"cuda:{gpu}"
    name = str(device)
    if name not in _shared:
        made = Context(name)
        same = (each for each in list(_shared.values()) if each.devices == made.devices)
        # Two names of a GPU share its scratch. "cpu" stays apart, or it would pickle as "auto".
        _shared[name] = next(same, made) if made._gpus and name != "auto" else made
    return _shared[name]


def _restore(devices: str, options: dict[str, Any]) -> Context:
    """A pickle opens on a machine that lacks the GPU that it was made on."""
    plain = not any(options.values())
    try:
        return context_for(devices) if plain else Context(devices, **options)
    except UnavailableError:
        return context_for("auto") if plain else Context("auto", **options)
