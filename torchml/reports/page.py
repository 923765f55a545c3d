"""report.html: a run's findings, figures and tables in one file that needs no network."""

import base64
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

import torchml
from torchml.files.atomic import atomic

PAGE = "report.html"
WHOLE_ROWS = 40  # a table this short is a summary, and is shown whole
FIRST_ROWS = 12  # of a longer one, enough to see what it holds
MOST_FILES = 40  # of a subfolder; one with more is listed as a whole
MOST_COLUMNS = 30
MOST_CHARACTERS = 240  # of a cell: an excerpt of a document fits
MOST_PICTURE_BYTES = 12_000_000  # as text they grow by a third, and the page still goes by e-mail


class Section(NamedTuple):
    """An interactive part of the page: a file in `reports/templates/`, which sees `data` under that name.

    The template's text is escaped. It hands the data to its script as `{{ data | tojson }}`.
    """

    title: str
    template: str
    data: dict[str, Any]


@dataclass
class Excerpt:
    """The start of a table."""

    n_rows: int = 0
    n_columns: int = 0
    columns: list[str] = field(default_factory=list)
    numeric: list[bool] = field(default_factory=list)
    first: list[list[str]] = field(default_factory=list)

    def take(self, block: pd.DataFrame) -> None:
        self.n_rows += len(block)
        self.n_columns = block.shape[1]
        if len(self.first) >= WHOLE_ROWS:
            return
        shown = block.iloc[: WHOLE_ROWS - len(self.first)]
        if self.n_columns > MOST_COLUMNS:  # from both ends, as results stand beside the user's columns
            half = MOST_COLUMNS // 2
            shown = shown.iloc[:, [*range(half), *range(-half, 0)]]
        self.columns = [written(name) for name in shown.columns]
        self.numeric = [pd.api.types.is_numeric_dtype(dtype) for dtype in shown.dtypes]
        self.first += [[written(cell) for cell in row] for row in shown.itertuples(index=False, name=None)]

    @property
    def rows(self) -> list[list[str]]:
        return self.first if self.n_rows <= WHOLE_ROWS else self.first[:FIRST_ROWS]


@dataclass
class Page:
    """Gathers what reports write into `folder`."""

    folder: Path
    title: str = ""
    findings: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    figures: list[str] = field(default_factory=list)
    tables: dict[str, Excerpt] = field(default_factory=dict)
    captions: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, Any] = field(default_factory=dict)
    background: dict[str, str] = field(default_factory=dict)  # plain texts under their headings, folded away
    files: list[str] = field(default_factory=list)

    def place(self, name: str) -> Path:
        """Where to write the file `name`, to which the page will link."""
        self.files.append(name)
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    @property
    def listed(self) -> list[str]:
        """The files to link to. A folder of very many stands for them."""
        tops = {name: "".join(name.partition("/")[:2]) for name in self.files}
        sizes = Counter(tops.values())
        return sorted({top if sizes[top] > MOST_FILES else name for name, top in tops.items()}, key=str.lower)

    def excerpt(self, name: str, blocks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        """Pass a table's blocks on and keep its start, so that it is computed once."""
        excerpt = self.tables[name] = Excerpt()
        for block in blocks:
            excerpt.take(block)
            yield block

    def write(self, name: str = PAGE) -> None:
        templates = Environment(
            loader=PackageLoader("torchml.reports"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.filters["heading"] = _heading
        text = templates.get_template("page.html").render(
            page=self, pictures=self._pictures(), numbers=dict(_flattened(self.metrics)), version=torchml.__version__
        )
        self.folder.mkdir(parents=True, exist_ok=True)
        with atomic(self.folder / name) as temporary:
            temporary.write_text(text, encoding="utf-8", errors="replace")

    def _pictures(self) -> dict[str, str]:
        """As many of the figures as fit, as base64."""
        pictures, room = {}, MOST_PICTURE_BYTES
        for name in self.figures:
            content = (self.folder / name).read_bytes()
            if len(content) <= room:
                pictures[name] = base64.b64encode(content).decode()
                room -= len(content)
        return pictures


def written(value: Any) -> str:
    """A value as a reader wants it: whole numbers as they are, others to four digits or to the cent.

    >>> [written(value) for value in (2024, 0.123456, 12345.678, 3.0, 2.5e-9, float("nan"), True, "007")]
    ['2024', '0.1235', '12345.68', '3', '2.5e-09', '', 'yes', '007']
    """
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if isinstance(value, Real) and not isinstance(value, Integral):
        number = float(value)
        if math.isfinite(number) and 100 <= abs(number) < 1e15:
            return f"{number:.2f}".removesuffix(".00")
        return f"{number:.4g}"
    text = str(value)
    return text if len(text) <= MOST_CHARACTERS else text[: MOST_CHARACTERS - 1] + "…"


def _heading(name: str) -> str:
    words = Path(name).stem.replace("_", " ").replace("-", " ")
    return words[:1].upper() + words[1:]


def _flattened(metrics: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in metrics.items():
        name = prefix + str(key).replace("_", " ")
        value = value.tolist() if hasattr(value, "tolist") else value
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{name}: ")
        elif isinstance(value, list | tuple):
            if value and all(pd.api.types.is_scalar(item) for item in value):
                yield name, written("; ".join(map(written, value[:MOST_CHARACTERS])))
        elif value is not None:
            yield name, written(value)
