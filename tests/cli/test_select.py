import json

import numpy as np
import pandas as pd
import pytest

from torchml.cli import main
from torchml.demos import select

pytestmark = pytest.mark.usefixtures("no_drawing")


@pytest.fixture
def cases():
    random = np.random.default_rng(0)
    ill = np.arange(120) % 3 == 0
    frame = pd.DataFrame(random.normal(size=(120, 5)), columns=["a", "$b_", "c", "d", "e"])
    frame["$b_"] += 2 * ill
    frame["plan"] = np.where(random.random(120) < np.where(ill, 0.8, 0.1), "basic", "full")
    frame["colour"] = random.choice(["red", "green"], 120)
    frame.loc[5, "d"] = np.nan
    return frame.assign(id=range(120), state=np.where(ill, "ill", "well"))


def run(frame, folder, *arguments):
    frame.to_csv(folder / "cases.csv", index=False)
    return main(["select", str(folder / "cases.csv"), "--out", str(folder / "out"), *arguments])


def test_ranking_reduced_table_comparison_and_apply(cases, tmp_path):
    assert run(cases, tmp_path, "--label", "STATE") == 0
    out = tmp_path / "out"
    ranking = pd.read_csv(out / "ranking.csv")
    assert ranking["feature"][ranking["selected"]].tolist() == ranking["feature"][:2].tolist() == ["$b_", "plan"]
    pd.testing.assert_frame_equal(pd.read_csv(out / "reduced.csv"), cases[["$b_", "plan", "id", "state"]])
    comparison = pd.read_csv(out / "comparison.csv").groupby("selection")["accuracy"]
    assert comparison.size().to_dict() == {"all": 4, "joint": 4, "score": 4, "pca": 4, "none": 1}
    assert comparison.max()["joint"] > 0.85 and comparison.max()["none"] == pytest.approx(2 / 3, abs=1e-3)
    assert json.loads((out / "metrics.json").read_text())["positive"] == "ill"
    assert (out / "circle_segments.png").exists()

    cases.iloc[:, -2::-1].to_csv(tmp_path / "new.csv", index=False)
    assert main(["apply", str(out), str(tmp_path / "new.csv"), "--out", str(tmp_path / "new")]) == 0
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "new/reduced.csv"), cases[["id", "plan", "$b_"]])


def test_own_choice_with_numbered_classes(cases, tmp_path):
    cases["state"] = (cases["state"] == "ill").astype(int)
    assert run(cases, tmp_path, "--label", "8", "--features", "A,e", "--compare-rows", "0") == 0
    assert list(pd.read_csv(tmp_path / "out/reduced.csv")) == ["a", "e", "id", "state"]
    assert set(pd.read_csv(tmp_path / "out/ranking.csv").nlargest(2, "score")["feature"]) == {"$b_", "plan"}


def test_rows_without_a_label_are_kept_but_not_learned_from(cases, tmp_path, capsys):
    cases.loc[[0, 7], "state"] = None
    assert run(cases, tmp_path, "--label", "state", "--compare-rows", "0") == 0
    assert "(2): 2, 9" in capsys.readouterr().out
    assert json.loads((tmp_path / "out/metrics.json").read_text())["classes"] == {"ill": 39, "well": 79}
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out/reduced.csv"), cases[["$b_", "plan", "id", "state"]])


def test_levels_that_end_in_a_word_are_a_category_and_a_typo_is_not(cases, tmp_path, capsys):
    cases["children"] = np.where(cases["state"] == "ill", "3+", ["0", "1", "2", "1"] * 30)
    assert run(cases, tmp_path, "--label", "state", "--compare-rows", "0") == 0
    assert json.loads((tmp_path / "out/metrics.json").read_text())["selected"] == ["children"]
    assert main(["apply", str(tmp_path / "out"), str(tmp_path / "cases.csv"), "--out", str(tmp_path / "new")]) == 0
    cases["children"] = ["0", "1", "2"] * 39 + ["1o", "1", "2"]
    assert run(cases, tmp_path, "--label", "state", "--overwrite") == 1
    assert "'1o' is not a number" in capsys.readouterr().err


def test_a_number_as_the_label(cases, tmp_path):
    cases["cost"] = np.exp(cases["a"] + (cases["colour"] == "red")).round(2)
    assert run(cases, tmp_path, "--label", "cost", "--compare-rows", "0") == 0
    assert json.loads((tmp_path / "out/metrics.json").read_text())["selected"] == ["a", "colour"]


@pytest.mark.parametrize(
    ("state", "label", "message"),
    [
        ("well", "state", "one class only, 'well'"),
        ("", "state", "is empty"),
        ("well", "outcome", "no column 'outcome'"),
        ([f"case {number}" for number in range(120)], "state", "120 different values"),
    ],
)
def test_bad_labels(cases, tmp_path, capsys, state, label, message):
    assert run(cases.assign(state=state), tmp_path, "--label", label) == 1
    assert message in capsys.readouterr().err


def test_demo(tmp_path):
    assert set(select.demo(tmp_path).rstrip(".").split("kept ")[1].split(", ")) == {"test_2", "test_5", "test_9"}
