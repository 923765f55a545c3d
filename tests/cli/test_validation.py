"""`--validation`: the same option on each command that has left-out measures."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import torchml

COMMANDS = {
    "ica signals.csv --rate 100 --highpass 2 --validation signals.npy": "NaturalGradientICA/val_contrast",
    "ica signals.npy --method lmica --layers 4 --validation signals.npy": "LMICA/val_contrast",
    "som table.csv --shape 3x3 --epochs 3 --label kind --validation table.csv": "TableMap/val_quantization_error",
    "som signals.npy --shape 3x3 --epochs 3 --validation signals.npy": "TableMap/val_topographic_error",
    "select table.csv --label kind --compare-rows 0 --validation table.csv": (
        "FeatureSelector/val_bits_per_selected_feature"
    ),
    "text texts.csv --categories 3 --validation texts.csv": "TextCategorizer/val_similarity",
    "images pictures --clusters 2 --features paper --validation pictures/lobed": "ImageClusterer/val_similarity",
}


def metrics():
    return json.loads(Path("out/metrics.json").read_text())


@pytest.mark.parametrize(("line", "tag"), COMMANDS.items(), ids=list(COMMANDS.values()))
def test_the_last_measure_is_in_tensorboard_and_in_the_metrics(shell, line, tag):
    shell.succeeds(f"{line} --out out")
    last = EventAccumulator("out/tensorboard").Reload().Scalars(tag)[-1].value
    assert metrics()[tag.partition("/")[2]] == pytest.approx(last, rel=1e-5)


def test_the_left_out_table_is_read_as_the_training_table_was(shell):
    table = pd.read_csv("table.csv")
    later = table[table["kind"] == "high"].copy()
    later.iloc[::4, 0] = np.nan
    later[["kind", "c", "b", "a"]].assign(extra=1).to_csv("later.csv", sep=";", decimal=",", na_rep="-7", index=False)
    line = "som table.csv --shape 3x3 --epochs 3 --missing -7 --out out --validation"
    shell.succeeds(f"{line} later.csv")
    expected = torchml.measure(torchml.load("out/model.safetensors"), later)
    assert metrics()["val_quantization_error"] == pytest.approx(expected["quantization_error"])

    later.drop(columns="b").to_csv("narrow.csv", index=False)
    assert "narrow.csv lacks 'b'" in shell.fails(f"{line} narrow.csv --overwrite")
    assert "is an input" in shell.fails(f"{line} out/imputed.csv --overwrite")
