"""Which devices a fit runs on, and which processes it joins. The environment alone never makes it join any."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from pytorch_lightning.plugins.environments import (
    LightningEnvironment,
    SLURMEnvironment,
)
from pytorch_lightning.strategies import DDPStrategy

from torchml.accelerators import uses_cuda
from torchml.checks import count
from torchml.errors import InputError
from torchml.rows import CPU

JOB_PORTS = range(15_000, 25_000)  # below those that systems hand out; jobs that share a node take different ones


def choose(accelerator: str, devices: int | list[int], data_device: torch.device) -> list[torch.device]:
    """A device for each process of a local fit. A single GPU is the data's own, or else the current one."""
    numbers = list(devices) if isinstance(devices, list | tuple) else list(range(count("devices", devices)))
    if not numbers:
        raise InputError("devices must be a number or a list of GPUs, not an empty list")
    if not uses_cuda(accelerator):
        return [CPU] * len(numbers)
    if devices == 1:
        is_on_gpu = data_device.type == "cuda" and data_device.index is not None
        return [data_device if is_on_gpu else torch.device("cuda", torch.cuda.current_device())]
    if max(numbers) >= torch.cuda.device_count():
        raise InputError(
            f"devices={devices} needs more than the {torch.cuda.device_count()} CUDA devices that there are"
        )
    return [torch.device("cuda", number) for number in numbers]


@contextmanager
def current_gpu_restored(accelerator: str) -> Iterator[None]:
    """Lightning makes its device the current one, and leaves it so."""
    if not uses_cuda(accelerator):
        yield
        return
    current = torch.cuda.current_device()
    try:
        yield
    finally:
        torch.cuda.set_device(current)


class Place(LightningEnvironment):
    """A process's rank among processes that are running already, whatever the environment's variables say."""

    def __init__(self, rank: int = 0, size: int = 1) -> None:
        super().__init__()
        self.rank = rank
        self.size = size

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def global_rank(self) -> int:
        return self.rank

    def world_size(self) -> int:
        return self.size

    def local_rank(self) -> int:
        return self.rank  # the first process alone prepares and reports, also on several machines

    def node_rank(self) -> int:
        return 0

    def teardown(self) -> None:
        """The variables are the caller's."""


class Joined(DDPStrategy):
    """DDP over torch's default process group, which is there already."""

    def __init__(self, device: torch.device) -> None:
        place = Place(torch.distributed.get_rank(), torch.distributed.get_world_size())
        super().__init__(parallel_devices=[device] * place.size, cluster_environment=place)

    @property
    def launcher(self) -> None:
        return None


def alone(device: torch.device) -> dict[str, Any]:
    """The `Trainer`'s arguments for a fit in this process."""
    return {"accelerator": device.type, "devices": [device.index] if device.type == "cuda" else 1, "plugins": [Place()]}


def together(device: torch.device) -> dict[str, Any]:
    """The `Trainer`'s arguments for a fit over the default process group."""
    return {"accelerator": device.type, "devices": 1, "strategy": Joined(device)}  # one device in this process


def join_job(accelerator: str) -> torch.device:
    """Join the processes that torchrun or srun started, unless the caller has, and give this one's device.

    The group stays for later fits, as one that the caller made would.
    """
    if torch.distributed.is_initialized():
        on_gpu = uses_cuda(accelerator)
        return torch.device("cuda", torch.cuda.current_device()) if on_gpu else CPU
    seat = _seat()
    device = CPU
    if uses_cuda(accelerator):  # srun may show each task its own GPU alone
        device = torch.device("cuda", seat.local_rank % torch.cuda.device_count())
    torch.distributed.init_process_group(backend_for(device), seat.meeting, world_size=seat.size, rank=seat.rank)
    atexit.register(_leave_job)
    return device


def _leave_job() -> None:
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


class Seat(NamedTuple):
    """This process's place in a job, and where the job's processes meet."""

    rank: int
    local_rank: int
    size: int
    meeting: str


def _seat() -> Seat:
    """Lightning's own reading of SLURM's variables refuses a plain `srun -n 4`."""
    given = os.environ
    if "TORCHELASTIC_RUN_ID" in given:
        return Seat(int(given["RANK"]), int(given["LOCAL_RANK"]), int(given["WORLD_SIZE"]), "env://")
    if "SLURM_STEP_NUM_TASKS" not in given:
        raise InputError("distributed=True needs processes to join: start the script with torchrun or srun")
    host = given.get("MASTER_ADDR") or SLURMEnvironment.resolve_root_node_address(given["SLURM_STEP_NODELIST"])
    port = given.get("MASTER_PORT") or JOB_PORTS[int(given["SLURM_JOB_ID"]) % len(JOB_PORTS)]
    size = int(given["SLURM_STEP_NUM_TASKS"])
    return Seat(int(given["SLURM_PROCID"]), int(given["SLURM_LOCALID"]), size, f"tcp://{host}:{port}")


def backend_for(device: torch.device) -> str:
    return "nccl" if device.type == "cuda" and torch.distributed.is_nccl_available() else "gloo"


def root_folder() -> Path | None:
    """Under SLURM, Lightning resumes from any job's `hpc_ckpt_*.ckpt` that lies in its root folder."""
    return Path("lightning_logs").absolute() if SLURMEnvironment.detect() else None
