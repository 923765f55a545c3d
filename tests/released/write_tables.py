"""Writes the folder 0.1.0-tables: runs of `som` and `select` that were interrupted, and what they would have found.

It was run once, as a script, with that version importable. Its files never change.
"""

import os
import shutil
import signal
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from pytorch_lightning import Callback

from torchml.cli import main
from torchml.cli.run import Run

FOLDER = Path(__file__).with_name("0.1.0-tables")
# Each command line, the step at which it is stopped, and the result that is kept of the whole run.
RUNS = {
    "som": ("som table.csv --label kind --clusters 3", 5, "assignments.csv"),
    "select": ("select table.csv --label kind --compare-rows 0", 0, "reduced.csv"),
    "select-own": ("select table.csv --label kind --features c,a --compare-rows 0", 0, "reduced.csv"),
}


class Interrupt(Callback):
    def __init__(self, step):
        self.step = step

    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == self.step:
            os.kill(os.getpid(), signal.SIGINT)


def write(name, command, step, result):
    assert main([*command.split(), "--out", "whole"]) == 0
    shutil.move(f"whole/{result}", f"{name}.csv")
    shutil.rmtree("whole")
    fit = Run.fit
    with patch.object(Run, "fit", lambda *given, **options: fit(*given, **options, callbacks=Interrupt(step))):
        assert main([*command.split(), "--out", name]) == 130
    for path in [path for path in Path(name).rglob("*") if path.is_file() and path.suffix != ".ckpt"]:
        path.write_bytes(b"")  # of the logs only the names matter
        if "tfevents" in path.name:
            path.rename(path.with_name("events.out.tfevents.1700000000.host.1.0"))


if __name__ == "__main__":
    FOLDER.mkdir()
    table = pd.read_csv(FOLDER.with_name("0.1.0") / "inputs/table.csv")
    table.insert(1, "plan", ["free", "paid", "paid"] * 20)  # a category, which that version only carried along
    with chdir(FOLDER):
        table.to_csv("table.csv", index=False)
        for name, run in RUNS.items():
            write(name, *run)
