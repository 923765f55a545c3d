"""What a job found, ready to read or to save."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from pandas import DataFrame
from PIL.Image import Image

from torchml import files, plots
from torchml.files.atomic import atomic
from torchml.reports.page import Page, Section


@dataclass
class Report:
    """A job's results. Tables, figures and outputs stand under the names of their files.

    Attributes:
        title: What was done, in a few words.
        findings: Sentences for the terminal and the page.
        metrics: The numbers behind them.
        tables: Frames. One that may not fit in memory is a function that gives its consecutive blocks.
        figures: matplotlib figures or Pillow images.
        captions: How to read a table or figure, under the same name.
        outputs: Any other file, as a function that writes it to a path.
        sections: Interactive parts of the page.
    """

    title: str
    findings: list[str] = field(default_factory=list)
    metrics: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, DataFrame | Callable[[], Iterable[DataFrame]]] = field(default_factory=dict)
    figures: dict[str, Figure | Image] = field(default_factory=dict)
    captions: dict[str, str] = field(default_factory=dict)
    outputs: dict[str, Callable[[Path], None]] = field(default_factory=dict)
    sections: list[Section] = field(default_factory=list)

    def __str__(self) -> str:
        return "\n".join(self.findings)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the tables, figures and outputs into `folder`, and report.html, which shows them."""
        page = Page(Path(folder))
        self.save_onto(page)
        page.write()

    def save_onto(self, page: Page) -> None:
        """Write the files into the page's folder, and add them to a page that may show other reports too."""
        for name, table in self.tables.items():
            blocks = [table] if isinstance(table, DataFrame) else table()
            files.write_csv(page.place(name), page.excerpt(name, blocks))
        for name, figure in self.figures.items():
            if isinstance(figure, Figure):
                plots.save(figure, page.place(name))
            else:
                with atomic(page.place(name)) as temporary:
                    figure.save(temporary, format="png", compress_level=3)
            page.figures.append(name)
        for name, write in self.outputs.items():
            write(page.place(name))
        # Only now, since a table that comes in blocks may add to these as it is written.
        page.title = page.title or self.title
        page.findings += self.findings
        page.sections += self.sections
        page.captions |= self.captions
        page.metrics |= self.metrics
