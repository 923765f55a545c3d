"""A fit over processes that it starts itself, on this machine."""

import io
import multiprocessing
import os
import pickle
import signal
import socket
import sys
import tempfile
import traceback
import warnings
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import torch

from torchml.errors import InputError
from torchml.rows import CPU
from torchml.training import devices
from torchml.training.checkpoints import handle_signals
from torchml.training.job import Job
from torchml.training.quiet import leaving_no_trace

GRACE_SECONDS = 2.0  # for the other processes to end by themselves, after one has failed


def run(job: Job, places: list[torch.device]) -> None:
    """Run `job` in a process for each of the devices, and take up the first one's result."""
    method = _start_method(places[0])
    received = multiprocessing.get_context(method).RawValue("i", 0)  # on Windows, a signal would kill a process
    handle_signals(lambda number, frame: setattr(received, "value", number))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if method == "spawn":  # as an argument, the caller's tensors would be moved into shared memory
            torch.save(job, folder / "job", pickle_protocol=pickle.HIGHEST_PROTOCOL)
        arguments = (job if method == "fork" else None, folder, places, received)
        started = torch.multiprocessing.start_processes(_work, arguments, len(places), join=False, start_method=method)
        _wait_for(started.processes, folder)
        job.take_up(torch.load(folder / "result", map_location=CPU, weights_only=False))


def _start_method(device: torch.device) -> str:
    """A fork shares the data and needs no imports, but neither CUDA nor a process group survives one."""
    is_plain = device == CPU and not torch.cuda.is_initialized() and not torch.distributed.is_initialized()
    return "fork" if sys.platform == "linux" and is_plain else "spawn"


def _work(rank: int, forked: Job | None, folder: Path, places: list[torch.device], received: Any) -> None:
    handle_signals(lambda number, frame: setattr(received, "value", number))
    # OpenMP's threads do not survive a fork.
    torch.set_num_threads(1 if forked else max(torch.get_num_threads() // len(places), 1))
    if rank > 0:
        warnings.simplefilter("ignore")  # the first process gives the same ones
    try:
        job = forked or torch.load(folder / "job", map_location=CPU, weights_only=False, mmap=True)
        job.training.given = job.training.given.to(CPU)
        job.checkpoints.received = received
        _connect(folder, rank, places)
        with leaving_no_trace:
            job.run(devices.together(places[rank]))
        if rank == 0:
            (folder / "result").write_bytes(_serialised(job.result()))
        torch.distributed.destroy_process_group()
    except Exception as error:
        _leave(error, folder / f"error-{rank}")
        sys.exit(1)


def _connect(folder: Path, rank: int, places: list[torch.device]) -> None:
    """The processes meet through a private file and talk on loopback, so nothing listens to the network."""
    for _, interface in socket.if_nameindex():
        if interface in ("lo", "lo0") or interface.startswith("loopback"):
            os.environ.update(GLOO_SOCKET_IFNAME=interface, NCCL_SOCKET_IFNAME=interface)
    store = torch.distributed.FileStore(str(folder / "store"), len(places))
    torch.distributed.init_process_group(
        devices.backend_for(places[rank]), store=store, rank=rank, world_size=len(places)
    )


def _serialised(result: Any) -> memoryview:
    """In memory first, so that a full disk is an OSError."""
    content = io.BytesIO()
    torch.save(result, content)
    return content.getbuffer()


def _leave(error: Exception, path: Path) -> None:
    """The user's own faults go back as they are, and any other with its traceback."""
    if not isinstance(error, InputError | OSError | MemoryError):
        error = RuntimeError(f"a training process failed:\n{traceback.format_exc()}")
    path.write_bytes(pickle.dumps(error))


def _wait_for(processes: list[Any], folder: Path) -> None:
    """Wait until all have ended. If one fails, end the others and raise the cause."""
    running = list(processes)
    while running and not any(process.exitcode for process in processes):
        wait([process.sentinel for process in running])
        running = [process for process in running if process.is_alive()]
    for process in running:
        process.join(GRACE_SECONDS)
    statuses = [process.exitcode for process in processes]
    for process in running:
        process.kill()
        process.join()
    if any(statuses):
        raise _cause(statuses, folder)


def _cause(statuses: list[int | None], folder: Path) -> Exception:
    """A kill, or else the first error. When one process ends, the others fail on the lost connection."""
    for rank, status in enumerate(statuses):
        if status is not None and status < 0:
            name = signal.Signals(-status).name
            return ChildProcessError(
                f"training process {rank} was killed by {name}: if memory ran out, use fewer devices"
            )
    errors = sorted(folder.glob("error-*"), key=lambda path: path.stat().st_mtime_ns)
    if not errors or not errors[0].stat().st_size:
        return ChildProcessError("a training process ended, and could not say why: see its output, and the disk's room")
    return pickle.loads(errors[0].read_bytes())
