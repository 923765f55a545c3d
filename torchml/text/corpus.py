"""Users' documents in a table or a folder, and the names that they give to categories."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from torchml.errors import InputError
from torchml.files.options import DEFAULT, Reading
from torchml.files.table import Table, format_of, listed, read_table
from torchml.files.text import read_text

SUFFIXES = (".txt", ".text", ".md", "")


class Corpus(NamedTuple):
    table: Table  # what is carried along to the results
    texts: list[str]
    columns: list[str]  # that hold the texts; none for files
    description: str


def read_corpus(path: Path, reading: Reading, columns: Sequence[str] = (), label: str | None = None) -> Corpus:
    """A folder's text files, or a table's `columns` joined. By default, that is its column with the most text."""
    if path.is_dir():
        return read_folder(path)
    table = read_table(path, reading)
    barred = table.choose([*reading.ignore, *([] if label is None else [label])])
    names = table.choose([*columns, *reading.use]) or [_wordiest(table, barred)]
    for name in set(names) & set(barred):
        raise InputError(f"column {name!r} cannot be both the text and a label or ignored: give another --column")
    cells = zip(*map(table.texts, names), strict=True)
    return Corpus(table, ["\n".join(row) for row in cells], names, table.describe(names))


def _wordiest(table: Table, barred: list[str]) -> str:
    def amount(name: str) -> int:
        return sum(len(text) for text in set(table.texts(name)) if not text.startswith(("http://", "https://")))

    if not (names := [name for name in table.named("text", "category", "identifier") if name not in barred]):
        raise InputError(f"{table.path} has no column of text among {listed(table.names)}: name it with --column")
    return max(names, key=amount)


def read_folder(folder: Path) -> Corpus:
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    visible = sorted(path for path in found if not any(part.startswith(".") for part in path.parts))
    if not (files := [path for path in visible if format_of(path) in SUFFIXES]):
        raise InputError(f"{folder} holds no text files: give a folder of .txt or .md files, or a table")
    corpus = read_files(files, folder)
    if others := len(visible) - len(files):
        return corpus._replace(description=f"{corpus.description}, passing over {others:,} of other kinds")
    return corpus


def read_files(files: Sequence[Path], folder: Path = Path()) -> Corpus:
    """A document for each file. One that is not text is named in a warning, and counts as blank."""
    texts = []
    for file in files:
        try:
            texts.append(read_text(folder / file))
        except ValueError as error:
            warnings.warn(str(error), stacklevel=1)
            texts.append("")
    cells = pd.DataFrame([(file.as_posix(), file.parent.name) for file in files], columns=["file", "folder"])
    table = Table.of(folder, cells)
    return Corpus(table, texts, [], f"Read {len(files):,} text files from {folder}")


def read_names(path: Path, names: list[str], keywords: list[str]) -> list[str]:
    """`names`, with those of a user's edited categories.csv in their places. A blank one is left as it was."""
    table = read_table(path, DEFAULT)
    clusters, edited = (table.texts(name) for name in table.match(["cluster", "name"]))
    given = dict(zip(clusters, edited, strict=True))
    if len(given) < len(clusters) or not given.keys() <= {str(number) for number in range(len(names))}:
        raise InputError(f"{path} must have each cluster from 0 to {len(names) - 1} at most once: correct it")
    if "keywords" in table.names:
        theirs = dict(zip(clusters, table.texts("keywords"), strict=True))
        if not any(words == keywords[int(cluster)] for cluster, words in theirs.items()):
            raise InputError(f"{path} has the keywords of another model: give this model's file with --names")
    return [given.get(str(number)) or name for number, name in enumerate(names)]
