"""Refusing work that cannot fit in memory, before it starts."""

import psutil


def memory_limit() -> int:
    """The bytes that this process may use: the machine's memory, or a lower `ulimit -v`."""
    limit = psutil.virtual_memory().total
    if hasattr(psutil, "RLIMIT_AS"):
        cap, _ = psutil.Process().rlimit(psutil.RLIMIT_AS)
        if cap != psutil.RLIM_INFINITY:
            limit = min(limit, cap - psutil.Process().memory_info().vms)
    return limit


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Raise a `ValueError` that names `what` and the `remedy` if `n_bytes` cannot be had."""
    if n_bytes > 2**26 and n_bytes > (limit := memory_limit()):
        raise ValueError(f"{what} needs {n_bytes / 1e9:,.1f} GB of memory and there is {limit / 1e9:,.1f} GB: {remedy}")
