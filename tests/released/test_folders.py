"""Run folders and command lines of version 0.1.0 still serve."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import torchml
from tests.released.cases import COMMANDS, FILES, INPUTS, INTERRUPTED, inputs
from tests.released.test_models import released, same_sources
from torchml.cli import main


@pytest.fixture(autouse=True)
def _among_the_inputs_without_drawing(monkeypatch):
    monkeypatch.chdir(INPUTS)
    monkeypatch.setattr(torchml.Pipeline, "views", lambda *_: {})
    save, blank = Figure.savefig, Figure((0.1, 0.1))
    monkeypatch.setattr(Figure, "savefig", lambda _, *arguments, **options: save(blank, *arguments, **options))


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


@pytest.mark.parametrize("name", COMMANDS)
def test_apply_gives_what_it_gave(name, tmp_path):
    _, arguments = COMMANDS[name]
    assert main(["apply", f"../trained/{name}", *arguments.split(), "--out", str(tmp_path)]) == 0
    before = FILES / "applied" / name
    assert metrics(before).keys() <= metrics(tmp_path).keys()
    for result in metrics(before)["results"]:
        assert (tmp_path / result).exists()
        if result.endswith(".npy"):
            np.testing.assert_allclose(np.load(tmp_path / result), np.load(before / result), rtol=1e-3, atol=1e-3)
        if result.endswith(".csv"):
            expected = pd.read_csv(before / result)
            found = pd.read_csv(tmp_path / result)[expected.columns]
            if name == "images":  # some units are equal; 0.1.0 chose among them by the number of rows
                weights = torchml.load(FILES / "trained/images/model.safetensors").som.weights.numpy()
                np.testing.assert_allclose(weights[found.pop("unit")], weights[expected.pop("unit")], atol=1e-12)
            pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-3, atol=2e-3, obj=result)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_line_replaces_its_old_run_with_the_same_files_and_columns(name, tmp_path):
    command, _ = COMMANDS[name]
    before = FILES / "trained" / name
    folder = shutil.copytree(before, tmp_path / "run")
    assert main([*command.split(), "--out", str(folder), "--overwrite"]) == 0
    assert metrics(before).keys() <= metrics(folder).keys()
    for result in metrics(before)["results"]:
        assert (folder / result).stat().st_size > 0
        if result.endswith(".csv"):
            assert set(pd.read_csv(before / result)) <= set(pd.read_csv(folder / result)), result


def test_an_interrupted_command_resumes(tmp_path):
    folder = shutil.copytree(FILES / "interrupted", tmp_path / "run")
    assert main([*INTERRUPTED.split(), "--out", str(folder), "--resume"]) == 0
    assert not list(folder.rglob("*.ckpt"))
    same_sources(torchml.load(folder / "model.safetensors").float(), released("lmica"), inputs()["signals"])
