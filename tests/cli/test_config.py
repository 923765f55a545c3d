"""--config, --set, and the config.yaml that repeats a run."""

import json
import runpy
import sys
from pathlib import Path

import pandas as pd
import pytest

import torchml
from experiments import sweep
from tests.harness import assert_same_state

ROOT = Path(__file__).parents[2]
# A command line, and an argument of its learner that has no option.
COMMANDS = {
    "ica": ("signals.csv --rate 100 --highpass 1 --method fastica", "contrast", "exp"),
    "som": ("table.csv --shape 4x4 --wrap --no-standardize --missing -200 --ignore c", "final_radius", 0.4),
    "scenes": ("pictures --patch 4 --samples 500 --layers 2", "pairs", "mds"),
    "forecast": ("series.csv --column sales --no-backtest --paper", "window", [2, 3]),
    "text": ("texts.csv --language none", "n_categories", 3),
    "images": ("pictures --clusters 2 --features paper", "shape", [2, 3]),
    "select": ("table.csv --label kind --compare-rows 0", "n_selected", 1),
}


def last_stage(folder):
    return torchml.Pipeline.of(torchml.load(Path(folder, "model.safetensors")))[-1]


@pytest.mark.parametrize("command", COMMANDS)
def test_an_argument_reaches_the_learner_and_the_script_repeats_the_run_from_elsewhere(shell, command, monkeypatch):
    line, name, value = COMMANDS[command]
    shell.succeeds(f"{command} {line} --seed 3 --set '{name}={value}' --out first")
    assert json.loads(json.dumps(last_stage("first").arguments[name])) == value

    monkeypatch.chdir("pictures")
    monkeypatch.setattr(sys, "argv", ["script", "--config", "../first/config.yaml", "--out", "../second"])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(str(ROOT / "scripts" / f"train_{command}.py"), run_name="__main__")
    assert_same_state(last_stage("../second"), last_stage("../first"))
    assert Path("../second/config.yaml").read_text("utf-8") == Path("../first/config.yaml").read_text("utf-8")


def test_a_config_is_read_as_people_write_it_and_the_command_line_wins(shell):
    lines = [
        "files: ../signals.csv  # from the config's folder",
        "out: result",
        "method: fastica",
        "max_iter: 50",
        "tol: 1e-3",
        "components:",
        "use: [north, east, south]",
        "missing: [-200, no]",
        "learner: {FastICA.contrast: cube, center: false}",
    ]
    Path("configs").mkdir()
    Path("configs/a.yaml").write_text("\r\n".join(lines), encoding="utf-8-sig")
    shell.succeeds("ica --config configs/a.yaml --max-iter 70 --set contrast=exp")
    ica = last_stage("configs/result")
    assert (ica.max_iter, ica.tol, ica.contrast, ica.center, ica.n_features) == (70, 1e-3, "exp", False, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoch: 3", "did you mean epochs?"),
        ("final_radius: 3", "under 'learner:'"),
        ("epochs: 2.5", "--epochs"),
        ("epochs: {a: 1}", "takes a value"),
        ("epochs: [1", "not valid YAML"),
        ("epochs = 3", "one option on each line"),
        ("", "one option on each line"),
        ("epochs: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("command: ica", "run torchml ica --config"),
        ("learner: 3", "indent a line"),
        ("learner: {radios: 3}", "radius"),
        ("learner: {epochs: 3}", "give --epochs"),
        ("learner: {radius: wide}", "radius must be a number"),
    ],
)
def test_a_mistake_in_a_config_is_one_line(shell, text, message):
    Path("a.yaml").write_text(text)
    assert message in shell.fails("som table.csv --config a.yaml")
    assert not Path("runs").exists()


def test_a_sweep_runs_every_combination_once_and_tabulates_them(shell, capsys):
    grid = "sweep:\n  seed: [0, 1]\n  learner:\n    contrast: [cube, none]"
    Path("sweep.yaml").write_text(f"command: ica\nfiles: signals.npy\nmethod: fastica\n{grid}")
    assert sweep.main(["sweep.yaml", "--out", "out"]) == 1
    written = {path: path.stat().st_mtime_ns for path in Path("out").glob("*/model.safetensors")}
    Path("sweep.yaml").write_text(Path("sweep.yaml").read_text().replace("none", "exp"))
    assert sweep.main(["sweep.yaml", "--out", "out"]) == 0

    table = pd.read_csv("out/sweep.csv")
    assert table[["seed", "contrast"]].to_numpy().tolist() == [[0, "cube"], [0, "exp"], [1, "cube"], [1, "exp"]]
    assert [last_stage(Path("out", name)).contrast for name in table["run"]] == table["contrast"].tolist()
    assert (table["rows"] == 500).all()
    assert len(written) == 2 and all(path.stat().st_mtime_ns == time for path, time in written.items())
