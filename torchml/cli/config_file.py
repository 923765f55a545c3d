"""Reading `--config FILE` and `--set NAME=VALUE`."""

import difflib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, get_args, get_origin

import typer
import yaml

from torchml.cli.config import LEARNER
from torchml.errors import InputError


class _Loader(yaml.SafeLoader):
    """Reads 1e-5 as a number, as JSON and YAML 1.2 do. PyYAML wants a point and a sign."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


def take_defaults(context: typer.Context, path: Path | None) -> Path | None:
    """Make the file's values the command's defaults. They go in as text, to be checked as typed ones are."""
    if path is None:
        return None
    typed, spelt = read_yaml(path)
    written_for = spelt.pop("command", context.info_name)
    if written_for != context.info_name:
        raise InputError(f"{path} is for another command: run torchml {written_for} --config {path}")
    names = {key: name for name, key in spellings(context).items()}
    takes_learner = names.pop("set", None) is not None
    del names["config"]
    annotations = context.command.callback.__annotations__

    context.default_map = {}
    for key, value in spelt.items():
        name = names.get(key.replace("_", "-"))
        if typed[key] is None and (name or key == LEARNER):
            continue
        if key == LEARNER and takes_learner:
            if not isinstance(value, dict):
                raise InputError(f"{path}: under '{LEARNER}:', indent a line for each argument, such as 'tol: 1e-6'")
            context.meta[LEARNER] = {str(argument): each for argument, each in typed[key].items()}
        elif name:
            context.default_map[name] = _as_typed(value, annotations[name], path, key)
        else:
            raise InputError(f"{path}: {key!r} is not an option of torchml {context.info_name}: {_hint(key, names)}")
    return path


def spellings(context: typer.Context) -> dict[str, str]:
    """Each parameter's name in a config: its flag without the dashes before it."""
    return {str(each.name): max(each.opts, key=len).lstrip("-") for each in context.command.params}


def read_yaml(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """A file's mapping twice: with typed values, and with each value as it was spelt."""
    content = path.read_bytes()
    try:
        typed, spelt = yaml.load(content, _Loader), yaml.load(content, yaml.BaseLoader)
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(typed, dict) or typed.keys() != spelt.keys():
        raise InputError(f"{path} is not a config: write one option on each line, such as 'seed: 1'")
    return typed, spelt


def assignments(texts: Iterable[str]) -> dict[str, Any]:
    """The values of `--set`.

    >>> assignments(["tol=1e-5", "init=sample", "window=[3, 5]", "radius=null"])
    {'tol': 1e-05, 'init': 'sample', 'window': [3, 5], 'radius': None}
    """
    values = {}
    for text in texts:
        name, equals, value = text.partition("=")
        mistake = InputError(f"--set takes a name and a value, such as tol=1e-6 or window=[3,5], not {text!r}")
        if not equals:
            raise mistake
        try:
            values[name.strip()] = None if value == "None" else yaml.load(value, _Loader)
        except (yaml.YAMLError, ValueError) as error:
            raise mistake from error
    return values


def _as_typed(value: Any, annotation: Any, config: Path, key: str) -> str | list[str]:
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in items):
        raise InputError(f"{config}: {key} takes a value or a list of values, not {value}")
    if _mentions(annotation, Path):
        items = [str(config.parent / Path(item).expanduser()) for item in items]
    return items if _mentions(annotation, list) else ",".join(items)


def _mentions(annotation: Any, kind: type) -> bool:
    """Whether `kind` stands anywhere in an annotation such as `list[Path] | None`."""
    return kind in (annotation, get_origin(annotation)) or any(_mentions(part, kind) for part in get_args(annotation))


def _hint(key: str, keys: Iterable[str]) -> str:
    close = difflib.get_close_matches(key, list(keys), n=1, cutoff=0.75)
    if close:
        return f"did you mean {close[0]}?"
    return f"see --help, or indent it under '{LEARNER}:' if it is an argument of the learner"
