"""`torchml apply`: hands a saved model to the `apply` of the command that trained it."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from torchml.cli.options import with_parameters
from torchml.cli.run import MODEL, Run
from torchml.errors import InputError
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
        from torchml.files.models import load, read_notes

        path = model / MODEL if model.is_dir() else model
        with run.start("apply"):
            notes = read_notes(path)
            trained_by = str(notes.get("command"))
            if trained_by not in appliers:
                raise InputError(f"{path} was not saved by a torchml command: use it with torchml.load")
            taken = inspect.signature(appliers[trained_by]).parameters
            given = {name: value for name, value in options.items() if value != extra[name].default}
            for name in given.keys() - taken.keys():
                raise InputError(f"--{name.replace('_', '-')} is not for a model from torchml {trained_by}")
            offered = {"model": load(path), "model_path": path, "notes": notes}
            offered |= {"files": files, "run": run, "reading": reading}
            appliers[trained_by](**{name: offered[name] for name in offered if name in taken}, **given)

    extra = {
        name: parameter
        for applier in reversed(list(appliers.values()))
        for name, parameter in inspect.signature(applier).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY
    }
    *own, _ = inspect.signature(command).parameters.values()
    return with_parameters(command, [*own, *extra.values()])
