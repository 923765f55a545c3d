"""What a job found, ready to read or to save."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from pandas import DataFrame

from torchml import files, plots


@dataclass
class Report:
    """A job's results. Tables, figures and outputs stand under the names of their files.

    Attributes:
        title: What was done, in a few words.
        findings: Sentences for the terminal and the page.
        metrics: The numbers behind them.
        tables: Frames. One that may not fit in memory is a function that gives its consecutive blocks.
        figures: matplotlib figures.
        captions: How to read a table or figure, under the same name.
        outputs: Any other file, as a function that writes it to a path.
    """

    title: str
    findings: list[str] = field(default_factory=list)
    metrics: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, DataFrame | Callable[[], Iterable[DataFrame]]] = field(default_factory=dict)
    figures: dict[str, Figure] = field(default_factory=dict)
    captions: dict[str, str] = field(default_factory=dict)
    outputs: dict[str, Callable[[Path], None]] = field(default_factory=dict)

    def __str__(self) -> str:
        return "\n".join(self.findings)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the tables, figures and outputs into `folder`."""
        for name, table in self.tables.items():
            files.write_csv(_place(folder, name), table if isinstance(table, DataFrame) else table())
        for name, figure in self.figures.items():
            plots.save(figure, _place(folder, name))
        for name, write in self.outputs.items():
            write(_place(folder, name))


def _place(folder: str | os.PathLike[str], name: str) -> Path:
    path = Path(folder, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
