"""`torchml demo`: every command on small, made-up data."""

import io
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from torchml.cli.run import numbered_folders
from torchml.cli.terminal import say, tensorboard_command
from torchml.errors import InputError

JOBS = ["ica", "som", "scenes", "forecast", "text", "images", "select"]


def command(
    out: Annotated[Path | None, typer.Option(help="The folder for results.", show_default="a new one in runs/")] = None,
) -> None:
    """Run every method on built-in data, in under a minute."""
    folder = out or next(folder for folder in numbered_folders("demo") if not folder.exists())
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is in use: give --out a new or empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    for job in JOBS:
        with redirect_stdout(io.StringIO()):
            finding = import_module(f"torchml.demos.{job}").demo(folder)
        say(f"{job:>8}  {finding}")
    say(f"\nThe inputs, models, tables and figures are in {folder}; each job's report.html shows them")
    say(f"See the training with: {tensorboard_command(folder)}")
