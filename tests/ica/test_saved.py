"""Saved ICAs in a fresh process. One serves all kinds, since importing torch takes seconds."""

import subprocess
import sys

import torch

import torchml
from tests.harness import assert_same_state
from tests.ica.signals import fitted, mixture

FRESH_PROCESS = """
import pathlib, sys, torch, torchml
folder = pathlib.Path(sys.argv[1])
rows = torch.load(folder / "rows.pt")
torch.save({path.stem: torchml.load(path)(rows) for path in folder.glob("*.safetensors")}, folder / "sources.pt")
print(*{module.partition(".")[0] for module in sys.modules})
"""


def test_saved_icas_answer_alike_in_a_fresh_process_without_heavy_imports(tmp_path):
    x, expected = mixture("lleu")[0], {}
    torch.save(x, tmp_path / "rows.pt")
    dense = torchml.NaturalGradientICA(), torchml.FastICA(), torchml.AdaptiveICA()
    for ica in *dense, torchml.LMICA(20), torchml.Whitening():
        path = tmp_path / f"{type(ica).__name__}.safetensors"
        torchml.save(fitted(ica, x), path)
        assert_same_state(torchml.load(path), ica)
        expected[path.stem] = ica(x)
    process = subprocess.run([sys.executable, "-c", FRESH_PROCESS, tmp_path], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert set(process.stdout.split()).isdisjoint({"pytorch_lightning", "pandas", "scipy", "sklearn", "matplotlib"})
    torch.testing.assert_close(torch.load(tmp_path / "sources.pt"), expected)
