import json

import numpy as np
import pandas as pd
import pytest
import torch

import torchml
from tests.tables.inputs import blobs, customers
from torchml.cli import main
from torchml.scores import Matching

pytestmark = pytest.mark.usefixtures("no_drawing")


def test_a_table_with_gaps_is_mapped_filled_and_applied(tmp_path, capsys):
    x, kinds = blobs(300)
    table = pd.DataFrame(x.numpy() * [1, 1e3, 1e-2], columns=["a", "$b_", "c"]).round(4)
    table.iloc[5:40:3, 0] = table.iloc[2] = np.nan
    raw = torch.tensor(table.to_numpy())
    table = table.assign(note="=1+1", kind=kinds.numpy())
    table.to_csv(tmp_path / "in.csv", index=False)
    run, again = tmp_path / "run", tmp_path / "again"
    assert main(["som", str(tmp_path / "in.csv"), "--shape", "6x8", "--label", "kind", "--out", str(run)]) == 0
    found, metrics = pd.read_csv(run / "assignments.csv"), json.loads((run / "metrics.json").read_text())
    assert Matching.of(kinds, found["cluster"]).accuracy > 0.97 and found["unit"][2] == found["cluster"][2] == -1
    assert (found["note"] == "'=1+1").all() and (found["map_row"] * 8 + found["map_column"] == found["unit"]).drop(
        2
    ).all()
    assert torchml.load(run / "model.safetensors").predict(raw).tolist() == found["unit"].tolist()
    assert pd.read_csv(run / "imputed.csv")["a"].isna().tolist() == [row == 2 for row in range(300)]
    assert metrics["imputation_rmse"] < metrics["column_mean_rmse"]
    assert {path.stem for path in run.glob("*.png")} == {"u_matrix", "planes", "hits", "clusters", "classes"}

    table[table.columns[::-1]].to_csv(tmp_path / "new.csv", index=False)
    assert main(["apply", str(run), str(tmp_path / "new.csv"), "--out", str(again)]) == 0
    pd.testing.assert_frame_equal(pd.read_csv(again / "assignments.csv")[found.columns], found)
    table.drop(columns="c").to_csv(tmp_path / "new.csv", index=False)
    assert main(["apply", str(run), str(tmp_path / "new.csv"), "--out", str(tmp_path / "no")]) == 1
    assert "'c'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--shape", "big"], "20x30"),
        (["--shape", "99999x99999"], "memory"),
        (["--weight", "1"], "income=2"),
        (["--weight", "1=0"], "--ignore"),
        (["--label", "0"], "for tables"),
    ],
)
def test_bad_options_end_in_one_line(tmp_path, capsys, options, words):
    np.save(tmp_path / "x.npy", blobs(50)[0])
    assert main(["som", str(tmp_path / "x.npy"), "--out", str(tmp_path / "run"), *options]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line


def test_categories_and_wild_rows_from_training_to_apply(tmp_path):
    table = customers(600)
    table.loc[3, ["recency", "orders", "spend"]] = [20, 5, 1e12]
    table.loc[10:40, "plan"] = None
    table.to_csv(tmp_path / "in.csv", index=False)
    run, again = tmp_path / "run", tmp_path / "again"
    options = ["--label", "kind", "--clusters", "4", "--weight", "Region=0.5,plan=2", "--out", str(run)]
    assert main(["som", str(tmp_path / "in.csv"), *options]) == 0
    found, clusters = pd.read_csv(run / "assignments.csv"), pd.read_csv(run / "clusters.csv")
    assert found["anomaly"].idxmax() == 3 and found["anomalous"][3] and found["anomaly_columns"][3] == "spend"
    assert clusters["size"].tolist() == found["cluster"].value_counts().sort_index().tolist()
    rates = pd.crosstab(found["cluster"], found["kind"], normalize="index").add_prefix("rate_")
    np.testing.assert_allclose(clusters[rates.columns], rates, atol=1e-4)
    assert "high recency" in clusters["name"][clusters["rate_lapsed"].idxmax()]
    assert set(pd.read_csv(run / "units.csv")["plan"]) == {"free", "basic", "gold", "team"}
    assert (pd.read_csv(run / "imputed.csv")["plan"] == customers(600)["plan"])[10:41].mean() > 0.7
    assert torchml.load(run / "model.safetensors").arguments["column_weights"] == {"region": 0.5, "plan": 2}

    new = table[:6].assign(plan=table["plan"].str.upper()).rename(columns={"spend": "Spend"})
    new.loc[0, "region"] = "the moon"
    new.to_csv(tmp_path / "new.csv", index=False)
    assert main(["apply", str(run), str(tmp_path / "new.csv"), "--out", str(again)]) == 0
    applied, results = pd.read_csv(again / "assignments.csv"), ["unit", "cluster_name", "anomaly", "anomalous"]
    pd.testing.assert_frame_equal(applied[results][1:], found[results][1:6])
    assert applied["anomaly"][0] > found["anomaly"][0] and applied["anomaly_columns"][3] == "Spend"


def test_codes_as_categories_and_new_ones_are_pointed_out(tmp_path, capsys):
    table = customers(100)[["spend"]].assign(shop=[10, 20, 30, 40] * 25)
    table.to_csv(tmp_path / "in.csv", index=False)
    assert main(["som", str(tmp_path / "in.csv"), "--categorical", "shop", "--out", str(tmp_path / "run")]) == 0
    assert set(pd.read_csv(tmp_path / "run/units.csv")["shop"]) == {10, 20, 30, 40}
    table.replace({"shop": {10: 50}}).to_csv(tmp_path / "new.csv", index=False)
    assert main(["apply", str(tmp_path / "run"), str(tmp_path / "new.csv"), "--out", str(tmp_path / "new")]) == 0
    assert "in shop (25% of the rows)" in capsys.readouterr().out


def test_an_array_is_read_and_written_in_blocks(tmp_path, monkeypatch):
    x = blobs(500)[0].numpy()
    x[::50, 1] = np.nan
    np.save(tmp_path / "x.npy", x)
    assert main(["som", str(tmp_path / "x.npy"), "--shape", "4x4", "--out", str(tmp_path / "whole")]) == 0
    monkeypatch.setattr(torchml.data.Data, "block_size", lambda *_, **__: 64)
    assert main(["apply", str(tmp_path / "whole"), str(tmp_path / "x.npy"), "--out", str(tmp_path / "parts")]) == 0
    whole, parts = (pd.read_csv(tmp_path / name / "assignments.csv") for name in ("whole", "parts"))
    pd.testing.assert_frame_equal(parts, whole)
    filled = np.load(tmp_path / "parts/imputed.npy")
    assert whole["row"].tolist() == list(range(500)) and np.isfinite(filled).all()
    np.testing.assert_array_equal(filled[1::50], x[1::50])
