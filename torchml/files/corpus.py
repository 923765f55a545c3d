"""Users' documents in a table or a folder, and the names that they give to categories."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from torchml.errors import InputError
from torchml.files.formats import format_of
from torchml.files.journal import METRICS, finished_files
from torchml.files.names import listed
from torchml.files.options import DEFAULT, Reading
from torchml.files.table import Table, read_table
from torchml.files.text import read_text

SUFFIXES = (".txt", ".text", ".md", "")


class Corpus(NamedTuple):
    table: Table  # what is carried along to the results
    texts: list[str]
    columns: list[str]  # that hold the texts; none for files
    description: str


def read_corpus(
    path: Path,
    reading: Reading = DEFAULT,
    columns: Sequence[str] = (),
    labels: Sequence[str] = (),
    trained_on: Sequence[str] = (),
) -> Corpus:
    """A folder's text files, or a table's `columns` joined. By default, that is its column with the most text.

    Columns of `labels` are never part of the text. Those that a model was `trained_on` are the default for a
    table with a header.
    """
    if path.is_dir():
        return _read_folder(path, reading)
    table = read_table(path, reading)
    if table.has_header and not (columns or reading.use):
        columns = trained_on
    barred = table.choose([*reading.ignore, *labels])
    names = table.choose([*columns, *reading.use]) or [_wordiest(table, barred)]
    if both := [name for name in names if name in barred]:
        raise InputError(f"column {both[0]!r} cannot be both the text and a label or ignored: give another --column")
    cells = zip(*map(table.texts, names), strict=True)
    return Corpus(table, ["\n".join(row) for row in cells], names, table.describe(names))


def _wordiest(table: Table, barred: list[str]) -> str:
    def amount(name: str) -> int:
        return sum(len(text) for text in set(table.texts(name)) if not text.startswith(("http://", "https://")))

    names = [name for name in table.named("text", "category", "identifier") if name not in barred]
    if not names:
        raise InputError(f"{table.path} has no column of text among {listed(table.names)}: name it with --column")
    return max(names, key=amount)


def is_document(path: Path) -> bool:
    return path.is_file() and format_of(path) in SUFFIXES


def _read_folder(folder: Path, reading: Reading) -> Corpus:
    """Hidden files and the results of earlier runs are left out."""
    found = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    runs = [path.parent for path in found if path.name == METRICS]
    results = {run / name for run in runs for name in finished_files(folder / run)}
    visible = sorted(path for path in set(found) - results if not any(part.startswith(".") for part in path.parts))
    files = [path for path in visible if format_of(path) in SUFFIXES]
    if not files:
        raise InputError(f"{folder} holds no text files: give a folder of .txt or .md files, or a table")
    corpus = read_documents(files, reading, folder)
    if n_others := len(visible) - len(files):
        return corpus._replace(description=f"{corpus.description}, passing over {n_others:,} of other kinds")
    return corpus


def read_documents(files: Sequence[Path], reading: Reading = DEFAULT, folder: Path = Path()) -> Corpus:
    """A document for each file. One that is not text is named in a warning, and counts as blank."""
    texts = []
    for file in files:
        try:
            texts.append(read_text(folder / file, reading.encoding, reading.earlier.encoding))
        except InputError as error:
            warnings.warn(str(error), stacklevel=1)
            texts.append("")
    cells = pd.DataFrame([(file.as_posix(), file.parent.name) for file in files], columns=["file", "folder"])
    return Corpus(Table.of(folder, cells), texts, [], f"Read {len(files):,} text files from {folder}")


def read_categories(path: Path) -> dict[str, list[str]]:
    """The names in a table's column `name`, with the seed words in its column `keywords`."""
    table = read_table(path, Reading(header=1))
    headings = [name.lower() for name in table.names]
    if "name" not in headings:
        raise InputError(f"{path} has no column 'name': give it a first row of name,keywords")
    names = table.texts("name")
    keywords = table.texts("keywords") if "keywords" in headings else [""] * len(names)
    seeds: dict[str, list[str]] = {}
    for name, words in zip(names, keywords, strict=True):
        if name.strip():
            seeds.setdefault(name.strip(), []).append(words)
    return seeds


def read_names(path: Path, names: list[str], keywords: list[str]) -> list[str]:
    """`names`, with those of a user's edited categories.csv in their places. A blank one is left as it was."""
    table = read_table(path, DEFAULT)
    clusters, edited = (table.texts(name) for name in table.match(["cluster", "name"]))
    given = dict(zip(clusters, edited, strict=True))
    numbers = [str(number) for number in range(len(names))]
    if len(given) < len(clusters) or not given.keys() <= set(numbers):
        raise InputError(f"{path} must have each cluster from 0 to {len(names) - 1} at most once: correct it")
    if "keywords" in table.names:
        theirs = zip(clusters, table.texts("keywords"), strict=True)
        if not any(words == keywords[int(cluster)] for cluster, words in theirs):
            raise InputError(f"{path} has the keywords of another model: give this model's file with --names")
    return [given.get(number, "").strip() or name for number, name in zip(numbers, names, strict=True)]
