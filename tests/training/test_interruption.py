"""Real signals, a real full disk and real nodes, each in processes of its own."""

import multiprocessing
import os
import pickle
import resource
import signal
import socket
import subprocess
import sys
from unittest.mock import patch

import numpy as np
import pytest
import torch
from pytorch_lightning import Callback

import torchml
from tests.harness import assert_same_state
from tests.ica.signals import mixture
from tests.training.learners import Sums
from torchml.cli import main, run
from torchml.training import identity

X = mixture("lleul", 12_001)[0]
MODELS = {
    "lmica": lambda: torchml.LMICA(12, pairs="mds"),
    "som": lambda: torchml.SOM((5, 6), epochs=10),
    "natural-gradient": torchml.NaturalGradientICA,
}


class Signal(Callback):
    def __init__(self, number):
        self.number = number

    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == 6 and trainer.is_global_zero:
            os.kill(os.getpid(), self.number)


def in_a_fork(function):
    def target():
        torch.set_num_threads(1)
        function()

    process = multiprocessing.get_context("fork").Process(target=target)
    process.start()
    process.join(60)
    process.kill()
    return process.exitcode


@pytest.fixture(autouse=True)
def _no_drawing(monkeypatch):
    monkeypatch.setattr(torchml.Pipeline, "views", lambda *_: {})


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("number", "seconds", "status"), [(signal.SIGKILL, 0, -9), (signal.SIGTERM, 999, 143)])
def test_a_killed_run_resumes_to_the_uninterrupted_result(tmp_path, name, number, seconds, status):
    options = {"accelerator": "cpu", "log_dir": tmp_path, "checkpoint_seconds": seconds}
    assert in_a_fork(lambda: torchml.fit(MODELS[name](), X, callbacks=Signal(number), **options)) == status
    assert torch.load(tmp_path / "checkpoint.ckpt")["global_step"] in (6, 7)
    resumed = torchml.fit(MODELS[name](), X, resume=True, **options)
    torch.testing.assert_close(resumed(X), torchml.fit(MODELS[name](), X, accelerator="cpu")(X), atol=1e-3, rtol=0)


@pytest.mark.parametrize("devices", [1, 2])
def test_ctrl_c_saves_a_checkpoint(tmp_path, devices):
    options = {"accelerator": "cpu", "devices": devices, "log_dir": tmp_path}
    with pytest.raises(KeyboardInterrupt):
        torchml.fit(MODELS["som"](), X, callbacks=Signal(signal.SIGINT), **options)
    assert (tmp_path / "checkpoint.ckpt").exists()
    assert_same_state(
        torchml.fit(MODELS["som"](), X, resume=True, **options), torchml.fit(MODELS["som"](), X, **options)
    )


class SignalAtTheEnd(Callback):
    def __init__(self, hook):
        setattr(self, hook, lambda _, training, *__: training.ended and os.kill(os.getpid(), signal.SIGINT))


@pytest.mark.parametrize("hook", ["on_train_batch_end", "on_train_end"])
def test_ctrl_c_as_the_method_ends_is_heeded_and_loses_nothing(tmp_path, hook, monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        torchml.fit(Sums(), X, log_dir=tmp_path, callbacks=SignalAtTheEnd(hook))
    expected = torchml.fit(Sums(), X)
    monkeypatch.delattr(Sums, "steps")
    assert_same_state(torchml.fit(Sums(), X, log_dir=tmp_path, resume=True), expected)
    assert not (tmp_path / "checkpoint.ckpt").exists()


@pytest.mark.parametrize(("seconds", "is_kept"), [(None, False), (999, False), (0, True)])
def test_only_a_long_fit_pays_for_a_checkpoint_of_its_end(tmp_path, seconds, is_kept):
    with patch.object(identity, "fingerprints", wraps=identity.fingerprints) as digest:
        torchml.fit(Sums(), X, log_dir=tmp_path, keep_checkpoint_after=seconds)
    assert (tmp_path / "checkpoint.ckpt").exists() == digest.called == is_kept


def without_room(arguments, limit, errors):
    torch.set_num_threads(1)
    torchml.Pipeline.views = lambda *_: {}
    run.WORTH_KEEPING = 999
    sys.stdout, sys.stderr = open(os.devnull, "w"), open(errors.fileno(), "w")  # noqa: PTH123, SIM115
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    sys.exit(main(arguments))


@pytest.mark.parametrize("limit", [100, 100_000])
def test_a_full_disk_is_one_line_and_leaves_earlier_results(tmp_path, limit):
    np.save(tmp_path / "x.npy", X)
    arguments = ["ica", str(tmp_path / "x.npy"), "--accelerator", "cpu", "--out", str(tmp_path / "run"), "--overwrite"]
    assert main(arguments) == 0
    before = {path: path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file()}

    fresh = multiprocessing.get_context("forkserver")  # the threads that write tables do not survive a fork
    fresh.set_forkserver_preload(["torchml.training.fit", "torchml.reports.report"])
    reader, writer = fresh.Pipe(duplex=False)
    process = fresh.Process(target=without_room, args=([*arguments, "--seed", "1"], limit, writer), daemon=True)
    process.start()
    process.join(120)
    assert process.exitcode == 1
    (line,) = os.read(reader.fileno(), 10_000).decode().splitlines()
    assert "File too large" in line
    assert {path: path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file()} == before


def test_two_torchrun_nodes_give_the_model_of_one_process(tmp_path):
    np.save(tmp_path / "x.npy", X)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = f"-m torch.distributed.run --nnodes 2 --master-addr 127.0.0.1 --master-port {port} --node-rank".split()
    command = ["-m", "torchml", "ica", tmp_path / "x.npy", "--accelerator", "cpu", "--out", tmp_path / "run"]
    nodes = [subprocess.Popen([sys.executable, *launch, str(rank), *command]) for rank in range(2)]
    try:
        assert [node.wait(150) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()
    expected = torchml.fit(torchml.NaturalGradientICA(), X, accelerator="cpu")(X)
    np.testing.assert_allclose(np.load(tmp_path / "run" / "sources.npy"), expected, atol=2e-3)


def test_a_run_can_be_sent_to_spawned_processes(tmp_path):
    np.save(tmp_path / "x.npy", X)
    for data in X, np.load(tmp_path / "x.npy", mmap_mode="r"):
        sent = pickle.dumps(torchml.Training(torchml.SOM(), data[5::2, 1:]))
        assert pickle.loads(sent).given[:].equal(X[5::2, 1:])
    assert len(sent) < X.nbytes / 10  # a memory map goes by its name
