"""`torchml apply` on a stand-in GPU, with a model of each command."""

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
