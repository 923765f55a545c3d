"""Refusing work that cannot fit in memory, before it starts."""

import sys
from contextlib import suppress
from pathlib import Path

import psutil

from torchml.errors import InputError

CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_limit() -> int:
    """The bytes that this process may use: the machine's memory, or less under a container's limit or a `ulimit`."""
    limits, process = [psutil.virtual_memory().total], psutil.Process()
    for path in map(Path, CONTAINER_LIMITS):
        with suppress(OSError, ValueError):  # there is none, or it is "max"
            limits.append(int(path.read_text()))
    if sys.platform == "linux":
        used = process.memory_info()
        for resource, taken in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (cap := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                limits.append(cap - taken)
    return min(limits)


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Raise an error that names `what` and the `remedy` if `n_bytes` cannot be had."""
    if n_bytes > 2**26 and n_bytes > (limit := memory_limit()):
        raise InputError(f"{what} needs {n_bytes / 1e9:,.1f} GB of memory and there is {limit / 1e9:,.1f} GB: {remedy}")
