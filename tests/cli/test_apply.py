"""Scoring and `torchml apply` on a stand-in GPU, with a model of each command."""

import pytest
import torch

import torchml
from tests.fake_cuda import fake_cuda
from tests.released.cases import COMMANDS, FILES


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a real one")
@pytest.mark.parametrize("name", COMMANDS)
def test_a_model_is_applied_on_the_accelerator(shell, name, monkeypatch):
    loaded, load = [], torchml.load

    def watched_load(path):
        loaded.append(load(path))
        return loaded[-1]

    monkeypatch.setattr(torchml, "load", watched_load)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with fake_cuda():
        shell.succeeds(f"apply '{FILES / 'trained' / name}' {COMMANDS[name][1]} --accelerator cuda")
        assert loaded and all(tensor.is_cuda for tensor in loaded[-1].state_dict().values())


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a real one")
@pytest.mark.parametrize("name", COMMANDS)
def test_a_training_command_scores_on_the_gpu(shell, name, monkeypatch):
    """Lightning needs a real GPU, so the fit is on the CPU. All that follows it is on the stand-in."""
    fit, models = torchml.fit, []

    def fit_on_the_cpu(model, data, **options):
        with torch._C.DisableTorchFunction():
            models.append(fit(model, data, **options | {"accelerator": "cpu"}))

    monkeypatch.setattr(torchml, "fit", fit_on_the_cpu)
    monkeypatch.setattr("torchml.cli.run.Run.device", lambda run: "cuda")
    with fake_cuda():
        shell.succeeds(COMMANDS[name][0])
        assert all(tensor.is_cuda for tensor in models[0].state_dict().values())
