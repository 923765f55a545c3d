"""Numbers as people write them: `1,234.5`, `1.234,5`, `1 234,5`, `$12`, `12 kg`."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

GAPS = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none"])


def _grammar(mark: str, group: str) -> re.Pattern:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|\d+)"
    return re.compile(rf"[-+]?(?:(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?|inf(?:inity)?)", re.I)


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_TO_PYTHON = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_WITH_UNIT = re.compile(r"([-+]?)([$€£¥]?) ?([-+]?[\d.,][\d.,' ]*?) ?([^\W\d_][^\d\s]{0,5}|[%$€£¥]|°\w?)?")


def _plain(cell: str) -> str:
    if cell.isascii():
        return cell
    return unicodedata.normalize("NFKC", cell).replace("\u2212", "-").replace("\u2019", "'")


def is_gap(cell: str, missing: Sequence[str] = ()) -> bool:
    return cell.lower() in GAPS or cell in missing


def is_number(cell: str) -> bool:
    return any(grammar.fullmatch(_plain(cell)) for grammar in _GRAMMARS.values())


def without_unit(cells: Sequence[str]) -> list[str]:
    """The cells in ASCII, less their currency or unit if most of them share one."""
    cells = [_plain(cell) for cell in cells]
    units = [match.group(2, 4) for cell in cells[:100] if (match := _WITH_UNIT.fullmatch(cell))]
    unit = max(units, key=units.count, default=("", None))
    if unit == ("", None) or 2 * units.count(unit) <= len(units):
        return cells
    matches = map(_WITH_UNIT.fullmatch, cells)
    return [m[1] + m[3] if m and m.group(2, 4) == unit else c for c, m in zip(cells, matches, strict=True)]


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that more of the cells can be read with, or `None` if they read equally well with both."""
    point, comma = _GRAMMARS.values()
    votes = sum(bool(point.fullmatch(cell)) - bool(comma.fullmatch(cell)) for cell in cells)
    return None if votes == 0 else "." if votes > 0 else ","


def parse(cells: Iterable[str], mark: str) -> np.ndarray:
    """The cells' values, with NaN for whatever is not a number.

    >>> parse(["1.234,5", "-2", "two"], ",").tolist()
    [1234.5, -2.0, nan]
    """
    matches, table = _GRAMMARS[mark].fullmatch, _TO_PYTHON[mark]
    return np.array([float(cell.translate(table)) if matches(cell) else np.nan for cell in cells])
