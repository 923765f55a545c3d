"""Run folders and command lines of version 0.1.0 still serve."""

import json
import shutil
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from sklearn.metrics import adjusted_rand_score

import torchml
from tests.released import write_tables
from tests.released.cases import COMMANDS, FILES, INPUTS, INTERRUPTED, inputs
from tests.released.test_models import released, same_sources
from torchml.cli import main
from torchml.cli.run import Run


@pytest.fixture(autouse=True)
def _among_the_inputs_without_drawing(monkeypatch):
    monkeypatch.chdir(INPUTS)
    monkeypatch.setattr(torchml.Pipeline, "views", lambda *_: {})
    save, blank = FigureCanvasAgg.print_png, FigureCanvasAgg(Figure((0.1, 0.1)))
    monkeypatch.setattr(FigureCanvasAgg, "print_png", lambda _, path, **options: save(blank, path, **options))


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


def interrupted_on_a_table(name, tmp_path, monkeypatch):
    monkeypatch.chdir(write_tables.FOLDER)
    command, _, result = write_tables.RUNS[name]
    folder = shutil.copytree(name, tmp_path / "run")
    return [*command.split(), "--out", str(folder), "--resume"], folder / result, pd.read_csv(f"{name}.csv")


@pytest.mark.parametrize("name", ["select", "select-own"])
def test_an_interrupted_selection_ends_as_it_would_have(name, tmp_path, monkeypatch):
    command, result, expected = interrupted_on_a_table(name, tmp_path, monkeypatch)
    assert main(command) == 0 and not list(tmp_path.rglob("*.ckpt"))
    pd.testing.assert_frame_equal(pd.read_csv(result), expected)


def test_an_interrupted_map_ends_with_clusters_as_good_though_stopped_again(tmp_path, monkeypatch):
    command, result, expected = interrupted_on_a_table("som", tmp_path, monkeypatch)
    assert main([*command, "--epochs", "7"]) == main([*command, "--weight", "a=2"]) == 1
    fit, stop = Run.fit, write_tables.Interrupt(6)
    with patch.object(Run, "fit", lambda *given, **options: fit(*given, **options, callbacks=stop)):
        assert main(command) == 130
    assert main(command) == 0 and not list(tmp_path.rglob("*.ckpt"))
    found = pd.read_csv(result)
    now, before = (adjusted_rand_score(rows["cluster"], rows["kind"]) for rows in (found, expected))
    assert now >= before and set(expected) <= set(found)
    assert main(["apply", str(result.parent), "table.csv", "--out", str(tmp_path / "applied")]) == 0
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "applied/assignments.csv"), found)


def test_the_model_of_a_new_som_run_takes_raw_columns_as_the_old_one_did(tmp_path):
    assert main([*COMMANDS["som"][0].split(), "--out", str(tmp_path)]) == 0
    old, new = (torchml.load(folder / "model.safetensors") for folder in (FILES / "trained/som", tmp_path))
    table, written = pd.read_csv("table.csv"), pd.read_csv(tmp_path / "assignments.csv")
    frame = table[["a", "b", "c"]]
    for x in frame, torch.tensor(frame.to_numpy()):
        for method in "predict", "nearest", "distance", "hits", "anomaly", "classify", "impute":
            before, now = getattr(old, method)(x), getattr(new, method)(x)
            assert now.shape == before.shape and (type(now) is type(before) or method == "impute")
        assert new.clusters()[new.predict(x)].tolist() == written["cluster"].tolist()
        np.testing.assert_allclose(new.anomaly(x), written["anomaly"], rtol=1e-5)
        assert (new.classify(x) == table["kind"]).mean() > 0.9 and 0 <= new.topographic_error(x) < 0.5
        assert new.quantization_error(x) == pytest.approx(written["distance"].mean(), rel=1e-5)
    assert new(x).shape == old(x).shape and new.u_matrix().shape == new.lattice.shape and new.clusters(2).max() == 1
    np.testing.assert_allclose(new.weights.mean(0), old.weights.mean(0), rtol=0.15)
