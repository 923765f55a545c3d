"""Refusing work that cannot fit in memory, before it starts."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from torchml.errors import InputError

if TYPE_CHECKING:
    import torch

CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
ALWAYS_FITS = 2**26  # bytes: so little is not worth asking the system about


def memory_limit() -> int:
    """The bytes that this process may use: the machine's memory, or less under a container's limit or a `ulimit`."""
    import psutil  # here, so that loading and running a model does not need it

    limits = [psutil.virtual_memory().total]
    for path in map(Path, CONTAINER_LIMITS):
        with suppress(OSError, ValueError):  # there is none, or it is "max"
            limits.append(int(path.read_text()))
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for resource, taken in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            cap, _ = process.rlimit(resource)
            if cap != psutil.RLIM_INFINITY:
                limits.append(cap - taken)
    return min(limits)


def free_memory(device: "torch.device | None") -> int:
    """The bytes that tensors on `device` may take. On a GPU that includes what torch holds ready for reuse."""
    if device is None or device.type != "cuda":
        return memory_limit()
    import torch  # here, so that a command can check its options before torch has loaded

    unclaimed, _ = torch.cuda.mem_get_info(device)
    return unclaimed + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def require_memory(n_bytes: float, what: str, remedy: str, device: "torch.device | None" = None) -> None:
    """Raise an error that names `what` and the `remedy` if `n_bytes` cannot be had on `device`."""
    if n_bytes <= ALWAYS_FITS:
        return
    limit = free_memory(device)
    if n_bytes > limit:
        memory = "the GPU's memory" if device and device.type == "cuda" else "memory"
        sizes = f"{n_bytes / 1e9:,.1f} GB of {memory} and there is {limit / 1e9:,.1f} GB"
        raise InputError(f"{what} needs {sizes}: {remedy}")
