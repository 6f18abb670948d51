"""Prints where a call of gpuann's spends its time: by stage, by kernel and by CUDA call."""

import re

import gpuann
from torch.profiler import profile

from bench.harness.timing import Call

_MOST_KERNELS, _MOST_CUDA_CALLS = 14, 5


def _short_name(kernel: str) -> str:
    name = re.sub(r"^void |\w+::|\(anonymous namespace\)::", "", kernel)
    return (name if name.startswith("Mem") else name.split("(")[0])[:60]


def _print_largest(heading: str, totals: list[tuple[float, int, str]], most: int) -> None:
    largest = sorted(totals, reverse=True)[:most]
    entries = [f"{_short_name(name)} {time:.0f} x{count}" for time, count, name in largest]
    print(f"  {heading}: {'; '.join(entries)}", flush=True)


def describe_stages(stats: gpuann.Stats) -> str:
    """In microseconds."""
    stages = stats.gpu_seconds.items()
    return ", ".join(f"{stage} {1e6 * time:.0f}" for stage, time in stages if time)


def print_profile(title: str, call: Call, stats: gpuann.Stats) -> None:
    """`call` adds to `stats`. Times are totals in microseconds."""
    stats.reset()
    with profile(acc_events=True) as profiler:
        call()
    print(f"{title}, us: wall {1e6 * stats.wall_seconds:.0f}; {describe_stages(stats)}")
    events = profiler.key_averages()
    kernels = [
        (event.device_time_total, event.count, event.key)
        for event in events
        if event.device_type.name == "CUDA"
    ]
    cuda_calls = [
        (event.cpu_time_total, event.count, event.key)
        for event in events
        if event.device_type.name == "CPU"
    ]
    _print_largest("GPU", kernels, _MOST_KERNELS)
    _print_largest("host", cuda_calls, _MOST_CUDA_CALLS)
