"""The layout that docs/architecture.md describes."""

import ast
import inspect
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Unpack, get_origin

import pytest

import torchml
from torchml.cli import main
from torchml.som.options import Options

PACKAGE = Path(torchml.__file__).parent
METHODS = ("ica", "som", "nn", "functional")
JOBS = ("forecast", "text", "vision", "selection", "scenes", "tables")


def name_of(path):
    parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
    return ".".join(parts[:-1] if parts[-1] == "__init__" else parts)


TREES = {name_of(path): ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")}


def imports(tree):
    """Every module that a file names in an import, also inside functions and for types alone."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in TREES else node.module


IMPORTS = {name: set(imports(tree)) for name, tree in TREES.items()}


def within(name, parts):
    return any(name == f"torchml.{part}" or name.startswith(f"torchml.{part}.") for part in parts)


def test_there_is_no_import_circle():
    order = list(TopologicalSorter({name: used & TREES.keys() for name, used in IMPORTS.items()}).static_order())
    assert order.index("torchml.data") < order.index("torchml.learner")


def test_only_training_imports_lightning():
    users = {name for name, used in IMPORTS.items() if any(each.startswith("pytorch_lightning") for each in used)}
    assert users and all(within(name, ["training"]) for name in users)


@pytest.mark.parametrize(
    ("parts", "above"),
    [
        (METHODS, (*JOBS, "training", "files", "plots", "reports", "cli")),
        (JOBS, ("reports", "cli")),
        (["training"], (*METHODS, *JOBS, "reports", "cli")),
        (["files", "plots", "reports"], ["cli"]),
    ],
)
def test_imports_point_one_way(parts, above):
    wrong = [(name, each) for name in IMPORTS if within(name, parts) for each in IMPORTS[name] if within(each, above)]
    assert not wrong


def test_the_librarys_errors_name_no_option_of_a_command():
    raised = [
        (name, ast.unparse(node))
        for name, tree in TREES.items()
        for node in ast.walk(tree)
        if within(name, (*METHODS, *JOBS, "training")) and isinstance(node, ast.Raise)
    ]
    assert raised and not [each for each in raised if " --" in each[1] or "'--" in each[1]]


def test_every_exported_name_is_there_and_has_its_type():
    stub = (PACKAGE / "__init__.pyi").read_text()
    assert {"SOM", "fit", *torchml.MODULES} <= set(torchml.__all__)
    for name in torchml.__all__:
        assert getattr(torchml, name) is not None and f"import {name} as {name}" in stub


def test_no_constructor_hides_its_keywords_from_a_type_checker():
    for name in torchml.MODULES:
        for parameter in inspect.signature(getattr(torchml, name).__init__).parameters.values():
            assert parameter.kind is not parameter.VAR_KEYWORD or get_origin(parameter.annotation) is Unpack, name
    assert {"shape", *Options.__annotations__} == torchml.SOM().arguments.keys()


def test_help_waits_for_no_heavy_import():
    script = "import sys; from torchml.cli import main; main(['--help']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, encoding="utf-8").split()
    assert not {"torch", "numpy", "pandas", "polars", "pyarrow", "matplotlib"} & set(loaded)


def test_a_command_trains_without_torchmetrics_which_still_loads_when_asked():
    script = """
import sys
from torchml.cli.process import put_off_torchmetrics
put_off_torchmetrics()
import torch, torchml
torchml.fit(torchml.Whitening(), torch.eye(3))
assert not {"torchmetrics.functional", "matplotlib.pyplot", "torchvision", "transformers"} & set(sys.modules)
from torchmetrics import MeanMetric
print(MeanMetric()(torch.tensor([1.0, 3.0])).item())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "2.0"


def test_our_own_bug_shows_its_traceback(tmp_path, monkeypatch):
    def broken(*_, **__):
        raise ValueError("ours")

    (tmp_path / "table.csv").write_text("a,b\n1.5,2.5\n3.5,0.5\n2.5,9.5\n")
    monkeypatch.setattr(torchml.SOM, "steps", broken)
    with pytest.raises(ValueError, match="ours"):
        main(["som", str(tmp_path / "table.csv"), "--out", str(tmp_path / "run")])
