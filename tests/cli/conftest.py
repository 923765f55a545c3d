import math
import os
import shlex
import shutil
import signal

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from pytorch_lightning import Callback

import torchml
from tests.released.cases import INPUTS
from torchml.cli import main
from torchml.cli.run import Run


class AtSecondStep(Callback):
    def __init__(self, action):
        self.action = action

    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == 1:
            self.action(trainer)


class Shell:
    """Runs command lines in this process."""

    def __init__(self, capsys):
        self.capsys = capsys

    def status(self, line, meanwhile=None):
        fit = Run.fit
        with pytest.MonkeyPatch.context() as patch:
            if meanwhile:
                patch.setattr(Run, "fit", lambda *given, **rest: fit(*given, **rest, callbacks=AtSecondStep(meanwhile)))
            return main(shlex.split(line))

    def succeeds(self, line, meanwhile=None):
        assert self.status(line, meanwhile) == 0, self.capsys.readouterr().err

    def fails(self, line, meanwhile=None):
        """The one line of the error."""
        self.capsys.readouterr()
        assert self.status(line, meanwhile) in (1, 2)
        (error,) = [line for line in self.capsys.readouterr().err.splitlines() if not line.startswith("warning")]
        return error

    def interrupt(self, line):
        assert self.status(line, lambda _: os.kill(os.getpid(), signal.SIGINT)) == 130


@pytest.fixture
def shell(tmp_path, monkeypatch, capsys):
    """A folder with a small input for each command. Figures stay blank, since drawing is slow."""
    monkeypatch.chdir(shutil.copytree(INPUTS, tmp_path / "project"))
    save, blank = FigureCanvasAgg.print_png, FigureCanvasAgg(Figure((0.1, 0.1)))
    monkeypatch.setattr(FigureCanvasAgg, "print_png", lambda _, path, **options: save(blank, path, **options))
    views = torchml.Pipeline.views

    def without_figures(*arguments):
        return {name: view for name, view in views(*arguments).items() if not hasattr(view, "plot")}

    monkeypatch.setattr(torchml.Pipeline, "views", without_figures)
    monkeypatch.setattr("torchml.cli.run.WORTH_KEEPING", math.inf)  # or what a failure leaves depends on the clock
    return Shell(capsys)
