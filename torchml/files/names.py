"""The names of columns and labels: comparing them, keeping them apart, and listing them in a message."""

import re
import unicodedata
from collections.abc import Container, Iterable

import pandas as pd

LONGEST_LISTED = 40  # characters of a name


def comparable(name: str) -> str:
    """What is left of a name or label whose case, spacing or last full stop differs."""
    return re.sub(r"[\s_]|\.$", "", unicodedata.normalize("NFKC", name).casefold())


def unused(name: str, taken: Container[str]) -> str:
    """The name itself, or else the first of `name_2`, `name_3`, ... that is not taken."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def renamed_apart(frame: pd.DataFrame, results: Iterable[str]) -> pd.DataFrame:
    """A user's column that has the name of a result gets `_input` after it."""
    clashes = {name: unused(f"{name}_input", frame.columns) for name in results if name in frame.columns}
    return frame.rename(columns=clashes) if clashes else frame


def listed(names: Iterable[str], most: int = 12) -> str:
    """The first few names with commas between, and how many more there are."""
    names = [name if len(name) <= LONGEST_LISTED else name[: LONGEST_LISTED - 1] + "~" for name in names]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
