"""Saved maps in a fresh process. One serves all kinds, since importing torch takes seconds."""

import subprocess
import sys

import torch

import torchml
from tests.harness import assert_same_state
from tests.som.maps import X, fitted
from torchml import SOM

FRESH_PROCESS = """
import sys, torch, torchml
folder, *names = sys.argv[1:]
x = torch.load(f"{folder}/x.pt")
torch.save({name: torchml.load(f"{folder}/{name}.safetensors").predict(x) for name in names}, f"{folder}/answers.pt")
print(*{name.split(".")[0] for name in sys.modules})
"""


def test_saved_maps_answer_alike_in_a_fresh_process_without_heavy_imports(tmp_path):
    stacked = [SOM((4, 3), standardize=True), SOM((2, 6), "random", init="sample", standardize=True)]
    maps = {
        "plain": SOM((4, 5), "hexagonal"),
        "stack": torchml.SOMStack(stacked),
        "recurrent": torchml.RecurrentSOM((3, 4), leak=0.3),
        "temporal": torchml.TemporalKohonenMap((3, 4), leak=0.3),
        "recursive": torchml.RecursiveSOM((3, 3), epochs=1),
    }
    for name, som in maps.items():
        torchml.save(fitted(som, X), tmp_path / f"{name}.safetensors")
        assert_same_state(torchml.load(tmp_path / f"{name}.safetensors"), som)
    torch.save(X, tmp_path / "x.pt")
    run = subprocess.run([sys.executable, "-c", FRESH_PROCESS, tmp_path, *maps], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert not {"pytorch_lightning", "pandas", "scipy", "sklearn", "matplotlib"} & set(run.stdout.split())
    answers = torch.load(tmp_path / "answers.pt")
    assert all(answers[name].equal(som.predict(X)) for name, som in maps.items())
