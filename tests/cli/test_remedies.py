"""A message names only options that its reader can give."""

import ast
import re
from pathlib import Path

import typer

import torchml
from torchml.cli import build

PACKAGE = Path(torchml.__file__).parent
COMMANDS = typer.main.get_command(build()).commands
MAY_NAME_FLAGS = ("cli", "files", "reports", "demos")


def flags_of(*commands):
    options = [option for name in commands for option in COMMANDS[name].params]
    return {"--help", *(flag for option in options for flag in [*option.opts, *option.secondary_opts])}


def flags_in_errors(tree):
    errors = [node for node in ast.walk(tree) if isinstance(node, ast.Raise)]
    texts = [str(node.value) for error in errors for node in ast.walk(error) if isinstance(node, ast.Constant)]
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*[a-z]", " ".join(texts)))


def parsed(path):
    return ast.parse(path.read_text("utf-8"))


def test_errors_name_only_flags_that_exist_and_the_library_names_none():
    for path in PACKAGE.rglob("*.py"):
        package = path.relative_to(PACKAGE).parts[0]
        allowed = flags_of(*COMMANDS) if package in MAY_NAME_FLAGS else set()
        assert flags_in_errors(parsed(path)) <= allowed, path


def test_a_commands_errors_name_its_own_flags():
    for name in COMMANDS:
        assert flags_in_errors(parsed(PACKAGE / "cli" / f"{name}.py")) <= flags_of(name, "apply"), name
