"""The options that commands share. A parameter of type `Run` or `Reading` stands for a group of them."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from torchml.cli.config import LEARNER, Config
from torchml.cli.config_file import assignments, spellings, take_defaults
from torchml.cli.run import Run
from torchml.errors import InputError
from torchml.files.options import DEFAULT, Reading

# A command reads this file as `apply` would, and hands the rows to `Run.fit`.
Validation = Annotated[
    Path | None, typer.Option(help="Left-out data of the same kind, to measure the model on.", metavar="FILE")
]


def _run(help: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Run", **settings)


def _table(help: str, metavar: str) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Reading a table", show_default=False)


def run_options(
    out: Annotated[Path | None, _run("The folder for results.", show_default="a new one in runs/")] = None,
    overwrite: Annotated[bool, _run("Replace an earlier run's results.", "--overwrite")] = False,
    accelerator: Annotated[str, _run("auto, cpu or cuda.")] = "auto",
    devices: Annotated[int, _run("The number of GPUs, or of CPU processes.", min=1)] = 1,
    seed: Annotated[int, _run("The same seed gives the same result.", min=0)] = 0,
    resume: Annotated[bool, _run("Continue an interrupted run from its checkpoint.", "--resume")] = False,
) -> Run:
    return Run(out, overwrite, accelerator, devices, seed, resume)


def config_options(
    context: typer.Context,
    config: Annotated[
        Path | None,
        _run("Options from a YAML file, such as a run's config.yaml.", callback=take_defaults, is_eager=True),
    ] = None,
    set: Annotated[
        list[str] | None, _run("Any other argument of the learner. Repeatable.", metavar="NAME=VALUE")
    ] = None,
) -> None:
    """The options that `with_groups` adds to every command."""


def table_options(
    missing: Annotated[list[str] | None, _table("A value that marks a gap, or none. Repeatable.", "VALUE")] = None,
    use: Annotated[list[str] | None, _table("Learn from only these: names, or positions from 0.", "A,B")] = None,
    ignore: Annotated[list[str] | None, _table("Carry these along without learning from them.", "A,B")] = None,
    header: Annotated[int | None, _table("The row of column names, from 1; 0 for none.", "ROW")] = None,
    skip: Annotated[list[str] | None, _table("Rows to leave out, such as units or totals.", "ROW,ROW")] = None,
    delimiter: Annotated[str | None, _table("Between cells: a character, tab or space.", "CHAR")] = None,
    decimal: Annotated[str | None, _table("The decimal mark: . or ,", "MARK")] = None,
    dates: Annotated[str | None, _table("day-first, month-first, or a format like %d.%m.%y", "ORDER")] = None,
    sheet: Annotated[str | None, _table("A workbook's sheet: a name, or a position from 0.", "NAME")] = None,
    encoding: Annotated[str | None, _table("A text file's encoding, such as windows-1251 or big5.", "NAME")] = None,
) -> Reading:
    return Reading(
        missing=[value.strip() for value in missing or []],
        decimal=decimal,
        delimiter={"tab": "\t", "\\t": "\t", "space": " "}.get(delimiter or "", delimiter),
        header=header,
        skip=whole_numbers(",".join(skip), "--skip") if skip else (),
        sheet=sheet,
        dates=dates,
        use=use or (),
        ignore=ignore or (),
        encoding=encoding,
    )


GROUPS: dict[Any, Callable] = {Run: run_options, Reading: table_options}


def whole_numbers(text: str, option: str) -> list[int]:
    parts = text.replace(",", " ").split()
    if not parts or not all(map(str.isdecimal, parts)):
        raise InputError(f"{option} takes whole numbers with commas between, such as 2,5, not {text!r}")
    return [int(part) for part in parts]


def with_groups(command: Callable, without: tuple[str, ...] = ()) -> Callable:
    """The command as typer should see it: each group's options in place of the group, and --config and --set."""
    own = inspect.signature(command, eval_str=True).parameters
    groups = {name: GROUPS[p.annotation] for name, p in own.items() if p.annotation in list(GROUPS)}
    if not groups:
        return command
    members = {name: _parameters(group, without) for name, group in groups.items()}
    parameters = [p for name, p in own.items() if name not in groups]
    parameters += [p for group in members.values() for p in group]

    @wraps(command)
    def expanded(context: typer.Context, **values: Any) -> None:
        spelt = spellings(context)
        config = Config(
            options={spelt[name]: values[name] for name in spelt},
            learner=context.meta.get(LEARNER, {}) | assignments(values.pop("set", None) or []),
            own_options={name: spelt[name] for name in own if name in spelt},
        )
        del values["config"]
        for name, group in groups.items():
            values[name] = group(**{p.name: values.pop(p.name) for p in members[name]})
        values["run"].config = config
        values["run"].reading = values.get("reading", DEFAULT)
        command(**values)

    return with_parameters(expanded, parameters + _parameters(config_options, without))


def _parameters(function: Callable, without: tuple[str, ...]) -> list[inspect.Parameter]:
    return [p for p in inspect.signature(function).parameters.values() if p.name not in without]


def with_parameters(function: Any, parameters: list[inspect.Parameter]) -> Callable:
    function.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])
    function.__annotations__ = {p.name: p.annotation for p in parameters}
    return function
