import json
import subprocess
import sys

import pytest
import safetensors.torch
import torch
from safetensors import safe_open

import torchml

X = torch.rand(200, 3, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def path(tmp_path):
    torchml.save(torchml.fit(torchml.SOM((3, 4)), X), tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def rewrite(path, tensors=None, **metadata):
    with safe_open(path, "pt") as file:
        metadata = file.metadata() | metadata
    path.write_bytes(safetensors.torch.save(safetensors.torch.load(path.read_bytes()) | (tensors or {}), metadata))


@pytest.mark.parametrize("length", [0, 7, 200, -1])
def test_a_truncated_file_is_an_error(path, length):
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(ValueError, match="truncated"):
        torchml.load(path)


def test_a_newer_format_is_an_error(path):
    rewrite(path, format_version="99")
    with pytest.raises(ValueError, match="upgrade torchml"):
        torchml.load(path)


@pytest.mark.parametrize("name", ["fit", "this", "os.system", "__class__"])
def test_a_file_cannot_choose_what_is_imported(path, name):
    rewrite(path, model=json.dumps({"class": name, "arguments": {}}))
    with pytest.raises(ValueError, match="unknown class"):
        torchml.load(path)
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    "change",
    [
        {"model": "[]"},
        {"model": json.dumps({"class": "SOM", "arguments": {"epochs": -1}})},
        {"model": json.dumps({"class": "SOM", "arguments": {"shape": [10**6, 10**6]}})},
        {"tensors": {"sides": torch.tensor([10**6, 10**6])}},
        {"tensors": {"scale": torch.ones(7)}},
    ],
)
def test_a_file_at_odds_with_itself_is_an_error(path, change):
    rewrite(path, **change)
    with pytest.raises(ValueError, match="damaged"):
        torchml.load(path)


def test_what_cannot_be_saved_leaves_the_file(path):
    before = path.read_bytes()
    for model, words in (torchml.SOM(), "not fitted"), (torch.nn.Sequential(torch.nn.ReLU()), "state_dict"):
        with pytest.raises(ValueError, match=words):
            torchml.save(model, path)
    assert path.read_bytes() == before and len(list(path.parent.iterdir())) == 1


def test_importing_loading_and_running_change_no_global_state(path):
    code = """
import logging, sys, warnings, torch
def state():
    return torch.get_rng_state().tolist(), torch.get_num_threads(), list(warnings.filters), logging.root.handlers[:]
before = state()
import torchml
torchml.load(sys.argv[1]).predict(torch.ones(2, 3))
assert state() == before
"""
    assert subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True).stderr == ""
