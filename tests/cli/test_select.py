import json

import numpy as np
import pandas as pd
import pytest

import torchml
from torchml.cli import main, select


@pytest.fixture
def cases(monkeypatch):
    monkeypatch.setattr(torchml.Pipeline, "views", lambda *_: {})  # drawing is slow
    random = np.random.default_rng(0)
    ill = np.arange(120) % 3 == 0
    frame = pd.DataFrame(random.normal(size=(120, 5)), columns=["a", "$b_", "c", "d", "e"])
    frame[["$b_", "d"]] += np.outer(ill, [4, -2])
    frame.loc[5, "d"] = np.nan
    return frame.assign(id=range(120), state=np.where(ill, "ill", "well"))


def run(frame, folder, *arguments):
    frame.to_csv(folder / "cases.csv", index=False)
    return main(["select", str(folder / "cases.csv"), "--out", str(folder / "out"), *arguments])


def test_ranking_reduced_table_comparison_and_apply(cases, tmp_path):
    assert run(cases, tmp_path, "--label", "STATE") == 0
    out = tmp_path / "out"
    ranking = pd.read_csv(out / "ranking.csv")
    assert ranking["feature"][ranking["selected"]].tolist() == ranking["feature"][:2].tolist() == ["$b_", "d"]
    pd.testing.assert_frame_equal(pd.read_csv(out / "reduced.csv"), cases[["$b_", "d", "id", "state"]])
    comparison = pd.read_csv(out / "comparison.csv").groupby("selection")["accuracy"]
    assert comparison.size().to_dict() == {"all": 4, "pca": 4, "score": 4} and comparison.min()["score"] > 0.9
    assert json.loads((out / "metrics.json").read_text())["positive"] == "ill"
    assert (out / "circle_segments.png").exists()

    cases.iloc[:, -2::-1].to_csv(tmp_path / "new.csv", index=False)
    assert main(["apply", str(out), str(tmp_path / "new.csv"), "--out", str(tmp_path / "new")]) == 0
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "new/reduced.csv"), cases[["id", "d", "$b_"]])


def test_own_choice_with_numbered_classes(cases, tmp_path):
    cases["state"] = (cases["state"] == "ill").astype(int)
    assert run(cases, tmp_path, "--label", "6", "--features", "A,e", "--compare-rows", "0") == 0
    assert list(pd.read_csv(tmp_path / "out/reduced.csv")) == ["a", "e", "id", "state"]
    assert pd.read_csv(tmp_path / "out/ranking.csv")["feature"].tolist()[:2] == ["$b_", "d"]


@pytest.mark.parametrize(
    ("state", "label", "message"),
    [
        ("well", "state", "one class only, 'well'"),
        (["ill", "well", "", "ill"] * 30, "state", "label of row 4 is missing"),
        ("well", "outcome", "no column 'outcome'"),
        ("well", "a", "120 different values"),
    ],
)
def test_bad_labels(cases, tmp_path, capsys, state, label, message):
    assert run(cases.assign(state=state), tmp_path, "--label", label) == 1
    assert message in capsys.readouterr().err


def test_demo(tmp_path):
    assert set(select.demo(tmp_path).rstrip(".").split("kept ")[1].split(", ")) == {"test_2", "test_5", "test_9"}
