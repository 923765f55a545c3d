"""Run folders as a user meets them. Each remedy that an error names is followed."""

import errno
import json
import multiprocessing
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import torchml
from tests.harness import assert_same_state

ICA = "ica signals.csv --method lmica --layers 8"
SOM = "som table.csv --shape 3x3 --epochs 3 --label kind"
TEXT = "text texts.csv --categories 3"
IMAGES = "images pictures --clusters 2 --features paper"
SELECT = "select table.csv --label kind --compare-rows 0"
FORECAST = "forecast series.csv --column visits --no-backtest --paper"


def contents(folder="out"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def put(*names):
    for name in map(Path, names):
        name.parent.mkdir(parents=True, exist_ok=True)
        name.write_text("mine")


def edit(name, change):
    change(pd.read_csv(name)).to_csv(name, index=False)


def test_a_project_folder_keeps_its_own_logs_notes_and_config(shell):
    put("tensorboard/net/events.out.tfevents.1", "tensorboard/events.out.tfevents.2", "tensorboard/checkpoint.ckpt")
    put(".partial/notes.txt", "config.yaml", "report.html")
    before = contents(".")
    shell.succeeds(f"{ICA} --out .")
    shell.interrupt(f"{ICA} --out . --overwrite")
    shell.succeeds(f"{ICA} --out . --resume")
    assert before.items() <= contents(".").items()
    assert Path("torchml-report.html").exists() and Path("torchml-config.yaml").exists()


@pytest.mark.parametrize("name", ["model.safetensors", "metrics.json", "sources.csv", "mixing.csv/a", "tensorboard"])
def test_the_users_file_under_one_of_our_names_is_refused_even_with_overwrite(shell, name):
    put(f"out/{name}")
    assert "move it away" in shell.fails(f"{ICA} --out out --overwrite")
    assert contents() == {Path("out", name): b"mine"}
    Path("out", Path(name).parts[0]).rename("away")
    shell.succeeds(f"{ICA} --out out")


def test_a_link_in_place_of_one_of_our_folders_is_refused_before_training(shell):
    put("elsewhere/notes.txt", "out/notes.txt")
    Path("out/tensorboard").symlink_to("../elsewhere")
    assert "move it away" in shell.fails(f"{ICA} --out out")
    assert list(contents("elsewhere")) == [Path("elsewhere/notes.txt")]
    Path("linked").symlink_to("elsewhere")
    shell.succeeds(f"{ICA} --out linked")


def test_an_input_is_never_deleted_or_replaced(shell):
    shell.succeeds(SOM)
    before = contents("runs/som")
    for number, line in enumerate(
        [
            "som runs/som/imputed.csv --shape 3x3",
            "som --config runs/som/config.yaml",
            "apply runs/som table.csv --out runs/som",
            "apply runs/som/model.safetensors table.csv --out runs/som",
        ]
    ):
        error = shell.fails(f"{line} --overwrite")
        assert "is an input" in error and "another --out" in error
        shell.succeeds(f"{line} --overwrite --out other-{number}")
    assert contents("runs/som") == before


def test_a_second_run_into_a_folder_is_refused(shell):
    errors = []

    def second_run(_):
        errors.extend(shell.fails(f"{SOM} --out out {option}") for option in ("", "--overwrite", "--resume"))

    shell.succeeds(f"{ICA} --out out", second_run)
    assert errors == ["error: another run is writing to out: give another --out"] * 3
    assert json.loads(Path("out/metrics.json").read_text())["command"] == "ica"


def test_a_result_that_is_open_elsewhere_leaves_the_whole_old_run(shell, monkeypatch):
    shell.succeeds(f"{ICA} --out out")
    before, replace = contents(), os.replace

    def as_on_windows(source, target):
        if Path("out/sources.csv") in (Path(source), Path(target)):
            raise PermissionError(errno.EACCES, "The file is being used by another process")
        replace(source, target)

    with monkeypatch.context() as excel:
        excel.setattr(os, "replace", as_on_windows)
        error = shell.fails(f"{ICA} --out out --overwrite --components 2")
    assert "sources.csv" in error and "close the program" in error and contents() == before
    shell.succeeds(f"{ICA} --out out --overwrite --components 2")


def swap_two_pictures():
    first, second = Path("pictures/lobed/0.png"), Path("pictures/narrow/2.png")
    content = first.read_bytes()
    shutil.copy(second, first)
    second.write_bytes(content)


CHANGES = {
    "reversed columns": (ICA, "", lambda: edit("signals.csv", lambda x: x[x.columns[::-1]])),
    "one row": (ICA, "", lambda: edit("signals.csv", lambda x: x.drop(index=250).reindex(x.index).ffill())),
    "highpass": (f"{ICA} --rate 100 --highpass 1", "--highpass 2", None),
    "another argument": (ICA, "--set contrast=kurtosis", None),
    "seed": (SOM, "--seed 1", None),
    "labels": (SOM, "", lambda: edit("table.csv", lambda x: x.assign(kind=np.roll(x["kind"], 1)))),
    "pictures": (IMAGES, "", swap_two_pictures),
    "texts": (TEXT, "", lambda: edit("texts.csv", lambda x: x.replace("fog", "mist", regex=True))),
    "one step of a series": (FORECAST, "", lambda: edit("series.csv", lambda x: x.drop(index=100))),
}


@pytest.mark.parametrize("name", CHANGES)
def test_resuming_with_other_data_or_settings_is_refused_and_keeps_the_checkpoint(shell, name):
    line, option, change = CHANGES[name]
    shell.interrupt(f"{line} --out out")
    before = Path("out/tensorboard/checkpoint.ckpt").read_bytes()
    if change:
        change()
    error = shell.fails(f"{line} {option} --out out --resume")
    assert "another run" in error and "--overwrite in place of --resume" in error
    assert Path("out/tensorboard/checkpoint.ckpt").read_bytes() == before


def test_every_way_on_from_an_interrupted_run_works(shell):
    shell.succeeds(f"{ICA} --out whole")
    shell.interrupt(f"{ICA} --out out")
    assert "--resume" in shell.capsys.readouterr().err
    assert "with --resume, or give --overwrite or another --out" in shell.fails(f"{ICA} --out out")
    shell.fails(f"{ICA} --out out --resume --seed 1")
    for option in "resume", "overwrite":
        shutil.copytree("out", option)
        shell.succeeds(f"{ICA} --out {option} --{option}")
        assert_same_state(torchml.load(f"{option}/model.safetensors"), torchml.load("whole/model.safetensors"))
        assert not list(Path(option).rglob("*.ckpt")) and not list(Path(option).glob(".*"))
    Path("out/tensorboard/checkpoint.ckpt").write_bytes(b"damaged")
    assert "--overwrite in place of --resume" in shell.fails(f"{ICA} --out out --resume")
    shell.succeeds(f"{ICA} --out out --overwrite")
    assert "--overwrite" in shell.fails(f"{ICA} --out out --resume")


def test_resume_without_a_folder_finds_the_interrupted_run(shell):
    shell.interrupt(ICA)
    shell.succeeds(f"{ICA} --seed 1")
    shell.succeeds(f"{ICA} --resume")
    assert sorted(path.parent.name for path in Path("runs").glob("*/model.safetensors")) == ["ica", "ica-2"]


def test_an_overwriting_run_that_is_killed_leaves_the_old_results_and_resumes(shell):
    np.save("signals.npy", pd.read_csv("signals.csv").to_numpy())
    ica = ICA.replace(".csv", ".npy")  # the threads that read tables do not survive a fork
    shell.succeeds(f"{ica} --out out")
    before = contents()

    def killed():
        torch.set_num_threads(1)
        shell.status(f"{ica} --out out --overwrite --components 3", lambda _: os.kill(os.getpid(), signal.SIGKILL))

    process = multiprocessing.get_context("fork").Process(target=killed)
    process.start()
    process.join(60)
    status = process.exitcode
    process.kill()
    assert status == -signal.SIGKILL and before.items() <= contents().items()
    shell.succeeds(f"{ica} --out out --resume --components 3")
    assert np.load("out/sources.npy").shape[1] == 3 and len(contents()) == len(before)


@pytest.mark.parametrize("next_run", [TEXT, ICA, "apply other texts.csv"])
def test_nothing_of_an_overwritten_run_stays(shell, next_run):
    shell.succeeds(f"{TEXT} --out out")
    assert any(b"thunder" in content for content in contents("out/tensorboard").values())
    edit("texts.csv", lambda x: x.replace("thunder", "drizzle", regex=True))
    if "other" in next_run:
        shell.succeeds(f"{TEXT} --out other")
    shell.succeeds(f"{next_run} --out out --overwrite")
    assert not [path for path, content in contents().items() if b"thunder" in content]


def test_apply_reads_files_as_training_did(shell):
    table = pd.read_csv("table.csv")
    table.loc[::5, "a"] = -200
    table.to_csv("marked.csv", sep=";", decimal=",", index=False)
    shell.succeeds("som marked.csv --shape 3x3 --missing -200 --decimal , --out trained")
    table.replace(-200, np.nan).to_csv("clean.csv", index=False)
    expected = pd.read_csv("trained/assignments.csv")["unit"]
    for name in "marked", "clean":
        shell.succeeds(f"apply trained {name}.csv --out {name}")
        assert pd.read_csv(f"{name}/assignments.csv")["unit"].equals(expected)


def no_space(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_full_disk_while_results_are_written_is_one_line(shell, monkeypatch):
    with monkeypatch.context() as full:
        full.setattr(torchml.reports.Page, "write", no_space)
        assert "free some space" in shell.fails(f"{ICA} --out out")
    assert not Path("out").exists()
    shell.succeeds(f"{ICA} --out out")


@pytest.mark.parametrize("line", [ICA, f"{ICA} --devices 2", SOM, TEXT, IMAGES, FORECAST, SELECT])
def test_a_failure_after_training_keeps_it_for_resume(shell, line, monkeypatch):
    monkeypatch.setattr("torchml.cli.run.WORTH_KEEPING", 0)
    line += " --accelerator cpu"
    shell.succeeds(f"{line} --out whole")
    with monkeypatch.context() as full:
        full.setattr(torchml.reports.Page, "write", no_space)
        assert "with --resume and --out out" in shell.fails(f"{line} --out out")
    for name in "LMICA", "TableMap", "TextCategorizer", "ImageClusterer", "Forecaster", "FeatureSelector":
        monkeypatch.setattr(getattr(torchml, name), "steps", lambda *_: pytest.fail("it trains again"))
    shell.succeeds(f"{line} --out out --resume")

    assert_same_state(torchml.load("out/model.safetensors"), torchml.load("whole/model.safetensors"))
    resumed, whole = (json.loads(Path(folder, "metrics.json").read_text()) for folder in ("out", "whole"))
    assert {Path("out", name) for name in ["metrics.json", *resumed["results"], *resumed["logs"]]} == contents().keys()
    assert resumed | {"logs": []} == whole | {"logs": []} and not list(Path().rglob("*.ckpt"))


def test_a_clash_of_names_keeps_the_earlier_run_and_the_new_training(shell, monkeypatch):
    monkeypatch.setattr("torchml.cli.run.WORTH_KEEPING", 0)
    shell.succeeds(f"{SOM} --out out")
    put("out/sources.csv")
    before = contents()
    assert "with --resume" in shell.fails(f"{ICA} --out out --overwrite")
    assert before.items() <= contents().items()
    Path("out/sources.csv").rename("away.csv")
    monkeypatch.setattr(torchml.LMICA, "steps", lambda *_: pytest.fail("it trains again"))
    shell.succeeds(f"{ICA} --out out --overwrite --resume")
    assert not Path("out/assignments.csv").exists() and not list(Path("out").rglob("*.ckpt"))


def test_one_of_two_processes_killed_is_one_line(shell):
    def kill_the_second(trainer):
        if trainer.global_rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)

    line = f"{ICA} --accelerator cpu --out out"
    assert "process" in shell.fails(f"{line} --devices 2", kill_the_second)
    shell.succeeds(f"{line} --resume")


def test_apply_names_the_folder_that_it_wants(shell):
    shell.succeeds(ICA)
    assert "finished training run" in shell.fails("apply pictures signals.csv")
    suggested = shell.fails("apply runs signals.csv").split()[-1]
    assert "leave it out" in shell.fails(f"apply {suggested} signals.csv --horizon 2")
    if not torch.cuda.is_available():
        assert "accelerator 'cpu'" in shell.fails(f"apply {suggested} signals.csv --accelerator cuda")
    shell.succeeds(f"apply {suggested} signals.csv --accelerator cpu")


def test_the_figures_of_a_run_among_the_pictures_are_not_read_as_pictures(shell):
    before = torchml.files.list_images("pictures")
    shell.succeeds(f"{SOM} --out out")
    shell.succeeds("apply out table.csv --out pictures/applied")
    assert list(Path("pictures/applied").glob("*.png")) and torchml.files.list_images("pictures") == before


def test_a_run_of_several_parts_resumes(shell):
    shutil.copy("signals.csv", "second.csv")
    line = f"{ICA} second.csv --out out"
    shell.interrupt(line)
    shell.succeeds(f"{line} --resume")
    assert_same_state(torchml.load("out/signals/model.safetensors"), torchml.load("out/second/model.safetensors"))
    listed = json.loads(Path("out/metrics.json").read_text())
    assert {Path("out", name) for name in ["metrics.json", *listed["results"], *listed["logs"]]} == contents().keys()
