"""`torchml apply`: hands a saved model to the `apply` of the command that trained it."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

import torchml.files
from torchml.cli.options import with_parameters
from torchml.cli.run import MODEL, Run
from torchml.errors import InputError
from torchml.files.journal import finished_files
from torchml.files.options import Reading


def command_for(appliers: Mapping[str, Callable]) -> Callable:
    """The command, with an option for every keyword-only parameter of the `appliers`."""

    def command(
        model: Annotated[Path, typer.Argument(help="A run's model.safetensors, or its folder.")],
        files: Annotated[list[Path], typer.Argument(help="New data of the kind that it was trained on.")],
        run: Run,
        reading: Reading,
        **options: Any,
    ) -> None:
        """Use a trained model on new data."""
        with run.start("apply"):
            path = model / MODEL if model.is_dir() else model
            notes = _notes(path)
            trained_by = str(notes.get("command"))
            if trained_by not in appliers:
                raise InputError(f"{path} was not saved by a torchml command: use it with torchml.load")
            taken = inspect.signature(appliers[trained_by]).parameters
            given = {name: value for name, value in options.items() if value != extra[name].default}
            if unfit := sorted(given.keys() - taken.keys()):
                flag = "--" + unfit[0].replace("_", "-")
                raise InputError(f"{flag} is not for a model from torchml {trained_by}: leave it out")
            reading = reading.after(Reading.from_json(notes.get("reading", {})))
            offered = {"model_path": path, "notes": notes, "files": files, "run": run, "reading": reading}
            device = run.device()
            if "model" in taken:
                offered["model"] = torchml.load(path).to(device)
            appliers[trained_by](**{name: offered[name] for name in offered if name in taken}, **given)

    extra = {
        name: parameter
        for applier in reversed(list(appliers.values()))
        for name, parameter in inspect.signature(applier).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY
    }
    *own, _ = inspect.signature(command).parameters.values()
    return with_parameters(command, [*own, *extra.values()])


def _notes(path: Path) -> dict[str, Any]:
    """What the command noted in the model. A run of several parts has a model in each part's folder."""
    if path.exists():
        return torchml.files.read_notes(path)
    if path.name == MODEL and (of_a_part := min(path.parent.glob(f"[!.]*/{MODEL}"), default=None)):
        if finished_files(path.parent):
            return torchml.files.read_notes(of_a_part)
        raise InputError(f"{path.parent} is not a run's folder: give one of those in it, such as {of_a_part.parent}")
    raise InputError(f"there is no model at {path}: give the folder of a finished training run")
