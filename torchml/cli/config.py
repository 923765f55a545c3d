"""What the user asked of a run: how it reaches the learner, and the config.yaml that repeats it."""

import math
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any

import yaml

import torchml
from torchml.errors import InputError

CONFIG = "config.yaml"
LEARNER = "learner"  # the section for the learner's arguments
NOT_REPEATED = ("out", "overwrite", "resume", "config", "set")


@dataclass
class Config:
    """All that the user said, on the command line and in a file.

    Attributes:
        options: The value of each option and argument, under its name in a config.
        learner: Arguments of the learner, as `name` or, for one stage of several, as `Class.name`.
        own_options: The parameters that belong to this command alone, with their flags.
    """

    options: dict[str, Any] = field(default_factory=dict)
    learner: dict[str, Any] = field(default_factory=dict)
    own_options: dict[str, str] = field(default_factory=dict)
    _others: dict[str, Any] = field(default_factory=dict)  # the learner's other arguments, written as comments

    @property
    def inputs(self) -> list[Path]:
        """Every path that the command was given to read."""
        given = [value for name, value in self.options.items() if name != "out"]
        values = [item for value in given for item in (value if isinstance(value, list) else [value])]
        return [value for value in values if isinstance(value, Path)]

    def configure(self, model: Any) -> None:
        """Construct the stages of an unfitted model anew, in place, with the user's arguments."""
        stages = [stage for stage in torchml.Pipeline.of(model) if isinstance(stage, torchml.Learner)]
        changes: dict[Any, dict[str, Any]] = {}
        for key, value in self.learner.items():
            stage, name = self._target(key, stages)
            changes.setdefault(stage, {})[name] = value
        for stage, changed in changes.items():
            try:
                stage.__init__(**stage.arguments | changed)
            except (TypeError, ValueError) as error:  # the values are the user's, of any type
                raise InputError(f"{type(stage).__name__} does not take {_flow(changed)}: {error}") from error
        if not self._others and stages:
            taken = {*self.own_options, *changes.get(stages[-1], {})}
            self._others = {name: value for name, value in stages[-1].arguments.items() if name not in taken}

    def text(self, command: str, file_name: str) -> str:
        """The file that repeats the run from any working folder."""
        options = {name: _plain(value, absolute=True) for name, value in self._repeated().items()}
        lines = [
            f"# To repeat this run: torchml {command} --config {file_name}",
            _block({"command": command} | options),
        ]
        if self.learner or self._others:
            lines.append(f"{LEARNER}:")
            lines += [f"  {_flow({name: value})}" for name, value in self.learner.items()]
            lines += [f"  # {_flow({name: _plain(value)})}" for name, value in self._others.items()]
        return "\n".join(lines) + "\n"

    def summary(self) -> str:
        """For a page that may be passed on: the paths stay as they were typed."""
        options = {name: _plain(value) for name, value in self._repeated().items()}
        return _block(options | ({LEARNER: self.learner} if self.learner else {})) if options else ""

    def _repeated(self) -> dict[str, Any]:
        given = {name: value for name, value in self.options.items() if value not in (None, [])}
        return {name: value for name, value in given.items() if name not in NOT_REPEATED}

    def _target(self, key: str, stages: list[Any]) -> tuple[Any, str]:
        """The last stage that has the argument."""
        class_name, _, name = key.replace("-", "_").rpartition(".")
        for stage in reversed(stages):
            if name in stage.arguments and class_name in ("", type(stage).__name__):
                if name in self.own_options:
                    raise InputError(f"{name} has an option of its own: give --{self.own_options[name]}")
                return stage, name
        known = "; ".join(f"{type(stage).__name__} has {', '.join(stage.arguments)}" for stage in stages)
        raise InputError(f"the learner has no argument {key!r}: {known}")


def _plain(value: Any, absolute: bool = False) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(item, absolute) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item, absolute) for key, item in value.items()}
    if isinstance(value, Path):
        return str(value.resolve() if absolute else value)
    if isinstance(value, Enum):
        return value.value
    return value.tolist() if hasattr(value, "tolist") else value


def _block(values: dict[str, Any]) -> str:
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True, default_flow_style=False).rstrip()


def _flow(value: Any) -> str:
    """On one line, without the outer brackets."""
    line = yaml.safe_dump(value, sort_keys=False, allow_unicode=True, default_flow_style=True, width=math.inf)
    return line.strip()[1:-1]
