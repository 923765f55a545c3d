"""What all commands share: the run folder, errors and printing."""

import json
import subprocess
import sys

import pandas as pd
import pytest

from torchml import plots
from torchml.cli import main
from torchml.cli.run import Run
from torchml.cli.terminal import say


def write(run, *names, then=None):
    with run.start("ica"):
        for name in names:
            run.save_csv(name, pd.DataFrame({"seed": [run.seed]}))
        run.metrics["score"] = float("nan")
        if then:
            raise then


def contents(folder):
    return {path.name: path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_results_are_replaced_only_when_asked_and_other_files_never(tmp_path):
    (tmp_path / "notes.csv").write_text("mine")
    with pytest.raises(ValueError, match=r"notes\.csv exists"):
        write(Run(tmp_path), "a.csv", "notes.csv")
    write(Run(tmp_path), "a.csv", "b.csv")
    assert json.loads(contents(tmp_path)["metrics.json"])["score"] is None
    for run in Run(tmp_path), Run(tmp_path, resume=True):
        with pytest.raises(ValueError, match="--overwrite"):
            write(run, "c.csv")
    write(Run(tmp_path, overwrite=True, seed=1), "a.csv")
    assert contents(tmp_path).keys() == {"a.csv", "metrics.json", "notes.csv"}
    assert contents(tmp_path)["a.csv"] == "seed\n1\n" and contents(tmp_path)["notes.csv"] == "mine"


def test_a_failed_run_leaves_things_as_they_were(tmp_path):
    write(Run(tmp_path), "a.csv")
    before = contents(tmp_path)
    for out in tmp_path, tmp_path / "new" / "deeper":
        with pytest.raises(OSError):
            write(Run(out, overwrite=True, seed=1), "a.csv", then=OSError(28, "No space left on device"))
    assert contents(tmp_path) == before and len(list(tmp_path.iterdir())) == 2


def test_default_folders_and_resuming(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(Run(), "a.csv")
    with pytest.raises(KeyboardInterrupt), Run().start("ica") as run:
        run.log_dir.mkdir()
        (run.log_dir / "checkpoint.ckpt").touch()
        raise KeyboardInterrupt
    with pytest.raises(ValueError, match="--resume"):
        write(Run(run.folder), "a.csv")
    write(Run(resume=True), "a.csv")
    assert sorted(path.parent.name for path in tmp_path.glob("runs/*/a.csv")) == ["ica", "ica-2"]


def test_only_the_first_process_prints_and_writes(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("RANK", "1")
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
