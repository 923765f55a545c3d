"""What all commands share: the run folder, errors and printing."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.released.cases import INPUTS
from torchml import plots
from torchml.cli import main
from torchml.cli.run import Run
from torchml.cli.terminal import say, tensorboard_command
from torchml.reports import Report


def write(run, *names):
    with run.start("ica"):
        tables = {name: pd.DataFrame({"seed": [run.seed]}) for name in names}
        run.write(Report("A run", metrics={"score": float("nan")}, tables=tables))


def test_the_metrics_are_json_and_list_the_results(tmp_path):
    write(Run(tmp_path), "a.csv")
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics == {"command": "ica", "score": None, "results": ["a.csv", "report.html"], "logs": []}


def test_each_run_takes_the_next_folder_even_while_another_is_starting(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(Run(), "a.csv")
    with Run().start("ica") as running:
        monkeypatch.setattr(Path, "exists", lambda path: path != running.folder and os.path.lexists(path))
        write(Run(), "a.csv")
    assert sorted(path.parent.name for path in tmp_path.glob("runs/*/a.csv")) == ["ica", "ica-3"]


def test_a_part_has_its_own_results_metrics_and_page(tmp_path):
    with Run(tmp_path).start("ica") as run:
        for name in "ab":
            run.part(name).write(Report(f"Subject {name}", metrics={"name": name}, tables={"x.csv": pd.DataFrame()}))
    assert json.loads((tmp_path / "b" / "metrics.json").read_text()) == {"command": "ica", "name": "b"}
    assert "Subject a" in (tmp_path / "a" / "report.html").read_text("utf-8")
    assert 'href="./b/report.html"' in (tmp_path / "report.html").read_text("utf-8")
    write(Run(tmp_path, overwrite=True))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["metrics.json", "report.html"]


@pytest.mark.parametrize(("platform", "quoted"), [("win32", '"my runs"'), ("linux", "'my runs'")])
def test_the_tensorboard_hint_is_quoted_for_the_platforms_shell(platform, quoted, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    monkeypatch.setattr(sys, "platform", platform)
    assert tensorboard_command(Path("my runs")) == f"tensorboard --logdir {quoted}"


def test_our_own_bug_shows_its_traceback_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(Run, "fit", lambda *_, **__: int("a bug"))
    with pytest.raises(ValueError, match="a bug"):
        main(["ica", str(INPUTS / "signals.npy"), "--out", str(tmp_path / "run")])
    assert not list(tmp_path.iterdir())


def test_only_the_first_process_prints_and_writes(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setattr("torchml.cli.terminal.is_distributed", lambda: True)
    write(Run(tmp_path / "out"), "a.csv")
    assert not list(tmp_path.iterdir()) and capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("ica absent.csv", "absent.csv: No such file"),
        ("ica .", "directory"),
        ("ica", "Missing argument"),
        ("ica x.csv --method magic", "magic"),
        ("ica x.csv --skip two", "--skip takes whole numbers"),
        ("ica x.csv --decimal ;", "--decimal"),
        ("apply absent.safetensors x.csv", "absent.safetensors"),
        ("frobnicate", "No such command"),
    ],
)
def test_bad_input_is_one_line(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(arguments.split()) > 0
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not list(tmp_path.iterdir())


def test_help_imports_nothing_heavy():
    code = "import sys; from torchml.cli import main; main(['apply', '--help']); print(*sys.modules)"
    words = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "torchml.cli.ica" in words and not {"torch", "numpy", "pandas", "matplotlib"} & set(words)


def test_users_text_is_shown_as_it_is(tmp_path, capsys):
    say("[bold]a\x1b[2J")
    assert capsys.readouterr().out == "[bold]a\\x1b[2J\n"
    figure = plots.figure(2, 1)
    figure.suptitle(plots.plain(r"$x_ \$ 漢 $\frac$"))
    plots.save(figure, tmp_path / "title.png")
    assert (tmp_path / "title.png").read_bytes().startswith(b"\x89PNG")
