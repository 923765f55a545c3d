import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import torchml
from torchml.cli import main


@pytest.fixture
def scenes(tmp_path):
    (tmp_path / "scenes").mkdir()
    for seed in range(2):
        blocks = np.random.default_rng(seed).integers(256, size=(13, 17), dtype=np.uint8)
        Image.fromarray(blocks).resize((120, 90), Image.Resampling.NEAREST).rotate(20).save(
            tmp_path / "scenes" / f"{seed}.png"
        )
    return str(tmp_path / "scenes")


@pytest.mark.parametrize("options", ["--layers 6", "--method fastica --max-iter 6"])
def test_filters_are_learned_logged_and_applied(scenes, tmp_path, options):
    run = tmp_path / "run"
    assert main(["scenes", scenes, "--patch", "5", "--samples", "3000", "--out", str(run), *options.split()]) == 0
    assert json.loads((run / "metrics.json").read_text())["left_out_contrast"] < 0.33
    filters = np.load(run / "filters.npy")
    assert filters.shape == (25, 5, 5) and len(pd.read_csv(run / "edges.csv")) == 25
    logged = EventAccumulator(str(run / "tensorboard")).Reload().Tags()
    learner = type(torchml.load(run / "model.safetensors")).__name__
    assert f"{learner}/contrast/left out" in logged["scalars"] and f"{learner}/filters" in logged["images"]
    assert main(["apply", str(run), scenes, "--out", str(tmp_path / "again")]) == 0
    assert np.load(tmp_path / "again" / "sources-0-0.npy").shape == (18, 24, 25)


@pytest.mark.parametrize(
    ("options", "words"),
    [("--samples 100", "--samples"), ("--patch 100 --samples 11000", "smaller"), ("--samples 9999999999", "memory")],
)
def test_impossible_sizes_are_refused(scenes, tmp_path, capsys, options, words):
    assert main(["scenes", scenes, "--out", str(tmp_path / "run"), *options.split()]) == 1
    assert words in capsys.readouterr().err
