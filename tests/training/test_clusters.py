"""Fits inside other people's torchrun and SLURM jobs, with real processes on loopback."""

import multiprocessing
import os
import signal
import socket
import subprocess
import sys
from unittest.mock import DEFAULT, patch

import psutil
import pytest
import torch
from pytorch_lightning import Callback
from pytorch_lightning.utilities import rank_zero_only

import torchml
from tests.training.learners import Sums
from torchml.training import devices, workers

X = torch.arange(30.0).view(10, 3)
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the jobs are forked")


def torchrun(rank, port):
    place = {"RANK": rank, "LOCAL_RANK": rank, "GROUP_RANK": 0, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2}
    return place | {"TORCHELASTIC_RUN_ID": "job", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}


def sbatch(rank, port):
    """The batch script's own process, which SLURM describes as one of several tasks."""
    return {"SLURM_NTASKS": 4, "SLURM_PROCID": 0, "SLURM_LOCALID": 0, "SLURM_JOB_NAME": "job", "SLURM_JOB_ID": 1}


def srun(rank, port):
    place = {"SLURM_PROCID": rank, "SLURM_LOCALID": rank, "SLURM_NODEID": 0, "SLURM_STEP_NUM_TASKS": 2}
    return sbatch(rank, port) | place | {"SLURM_STEP_NODELIST": "127.0.0.1", "MASTER_PORT": port}


def in_a_job(launcher, work, n_ranks=2):
    """Run `work(rank)` in forked processes that have the variables which `launcher` would give them."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def task(rank):
        torch.set_num_threads(1)
        os.environ.update({name: str(value) for name, value in launcher(rank, port).items()}, GLOO_SOCKET_IFNAME="lo")
        rank_zero_only.rank = rank  # as importing Lightning there would
        work(rank)

    tasks = [multiprocessing.get_context("fork").Process(target=task, args=(rank,)) for rank in range(n_ranks)]
    for each in tasks:
        each.start()
    for each in tasks:
        each.join(120)
        each.kill()
    assert [each.exitcode for each in tasks] == [0] * n_ranks


def total(x, **options):
    return torchml.fit(Sums(), x, accelerator="cpu", **options).total / 3


@pytest.mark.parametrize("launcher", [torchrun, sbatch, srun])
def test_each_rank_fits_its_own_shard_and_logs_it(launcher, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hpc_ckpt_1.ckpt").write_text("another job's")

    def work(rank):
        variables = dict(os.environ)
        assert total(X[rank::2], log_dir=f"rank-{rank}").equal(X[rank::2].sum(0))
        assert total(X[rank::2], devices=2).equal(X[rank::2].sum(0))
        assert list((tmp_path / f"rank-{rank}").glob("*tfevents*"))
        assert dict(os.environ) == variables and rank_zero_only.rank == rank

    in_a_job(launcher, work)


def test_a_fit_on_one_rank_of_the_users_own_group_does_not_wait_for_the_others():
    def work(rank):
        torch.distributed.init_process_group("gloo")
        if rank == 0:
            assert total(X).equal(X.sum(0))
        assert total(X, distributed=True).equal(X.sum(0))
        torch.distributed.barrier()

    in_a_job(torchrun, work)


class Shares(Callback):
    def on_train_end(self, trainer, training):
        self.share = training.data.share


@pytest.mark.parametrize("launcher", [torchrun, srun])
def test_a_fit_that_is_asked_to_join_shares_the_rows(launcher):
    def work(rank):
        for _ in range(2):
            assert total(X, distributed=True, callbacks=(seen := Shares())).equal(X.sum(0))
            assert seen.share == range(5 * rank, 5 * rank + 5)
        with pytest.raises(torchml.InputError, match="different data"):
            total(X[rank::2], distributed=True)

    in_a_job(launcher, work)


def test_joining_without_a_job_is_an_error():
    with pytest.raises(torchml.InputError, match="torchrun or srun"):
        total(X, distributed=True)


def test_a_command_that_a_rank_starts_is_local():
    asks = "from torchml.cli.terminal import is_distributed; print(is_distributed())"
    a_rank = f"import subprocess, sys; {asks}; subprocess.run([sys.executable, '-c', {asks!r}])"
    variables = os.environ | {"TORCHELASTIC_RUN_ID": "job"}
    printed = subprocess.check_output([sys.executable, "-u", "-c", a_rank], env=variables, text=True)
    assert printed.split() == ["True", "False"]


class Listens(Callback):
    def on_train_start(self, *_):
        listening = {each.laddr.ip for each in psutil.Process().net_connections() if each.status == "LISTEN"}
        assert listening and listening <= {"127.0.0.1", "::1"}


def test_local_processes_listen_on_loopback_alone():
    assert total(X, devices=2, callbacks=Listens()).equal(X.sum(0))


class Fails(Callback):
    def __init__(self, failure):
        self.failure = failure

    def on_train_batch_start(self, trainer, *_):
        if trainer.global_rank == 1 and self.failure == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if trainer.global_rank == 1:
            raise self.failure


@pytest.mark.parametrize(
    ("failure", "kind", "words"),
    [
        ("killed", ChildProcessError, "process 1 was killed by SIGKILL"),
        (OSError(28, "No space left on device"), OSError, "No space"),
        (torchml.InputError("the user's"), torchml.InputError, "the user's"),
        (ValueError("our own"), RuntimeError, "(?s)Traceback.*our own"),
    ],
)
def test_the_failure_of_one_process_is_raised_as_the_cause(failure, kind, words, capfd):
    with pytest.raises(kind, match=words):
        total(X, devices=2, callbacks=Fails(failure))
    assert capfd.readouterr().err == ""


class InterruptsTheCaller(Callback):
    """As on Windows, where the workers cannot be sent a signal."""

    def on_train_batch_start(self, trainer, training, *_):
        if trainer.is_global_zero and trainer.global_step == 0:
            os.kill(os.getppid(), signal.SIGINT)
            while not trainer.callbacks[-1].received.value:
                os.sched_yield()


def test_spawned_processes_serve_a_notebook_leave_the_data_and_save_when_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "_start_method", lambda device: "spawn")
    monkeypatch.setattr("pytorch_lightning.trainer.connectors.accelerator_connector._IS_INTERACTIVE", True)
    x = X.clone()
    with pytest.raises(KeyboardInterrupt):
        total(x, devices=2, log_dir=tmp_path, callbacks=InterruptsTheCaller())
    assert not x.is_shared()
    monkeypatch.undo()
    monkeypatch.setattr("pytorch_lightning.trainer.connectors.accelerator_connector._IS_INTERACTIVE", True)
    assert total(x, devices=2, resume=tmp_path).equal(X.sum(0))


@pytest.fixture
def three_gpus():
    """torch reports three GPUs, of which the last is the current one."""
    answers = {"is_available": True, "device_count": 3, "current_device": 2, "set_device": None}
    with patch.multiple(torch.cuda, **dict.fromkeys(answers, DEFAULT)) as mocks:
        for name, answer in answers.items():
            mocks[name].return_value = answer
        yield mocks


def test_training_is_on_the_datas_own_gpu_and_the_current_one_comes_back(three_gpus):
    second, current = torch.device("cuda", 1), torch.device("cuda", 2)
    assert devices.choose("auto", 1, second) == [second] and devices.alone(second)["devices"] == [1]
    assert devices.choose("auto", 1, torch.device("cpu")) == [current]
    with pytest.raises(torchml.InputError, match="the 3 CUDA devices"):
        devices.choose("cuda", [0, 3], second)
    with devices.current_gpu_restored("auto"):
        torch.cuda.set_device(second)
    three_gpus["set_device"].assert_called_with(2)


def test_a_fit_on_the_cpu_does_not_start_cuda(three_gpus):
    with patch("torch.cuda._lazy_init", side_effect=AssertionError("CUDA was started")):
        assert total(X).equal(X.sum(0))
    three_gpus["current_device"].assert_not_called()
