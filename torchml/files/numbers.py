"""Numbers as people write them: `1,234.5`, `1.234,5`, `1 234,5`, `(123.66)`, `$12`, `12 kg`."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

GAPS = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none"])
GROUPING = {".": ", '", ",": ". '"}  # what sets off thousands, for each decimal mark

_AMOUNT = re.compile(r"([-+]?)([$€£¥]?) ?([-+]?[\d.,][\d.,' ]*?) ?([^\W\d_][^\d\s]{0,5}|[%$€£¥]|°\w?)?")


def _grammar(mark: str) -> re.Pattern:
    grouped = (rf"[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+" for group in GROUPING[mark])
    whole = "(?:" + "|".join([*grouped, r"\d+"]) + ")"
    return re.compile(rf"(?i)^[-+]?(?:(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?|inf(?:inity)?)$", re.ASCII)


_GRAMMARS = {mark: _grammar(mark) for mark in GROUPING}


def is_gap(cell: str, missing: Sequence[str] = ()) -> bool:
    return cell.lower() in GAPS or cell in missing


def is_number(cell: str) -> bool:
    cell = _in_ascii(cell)
    return bool(_GRAMMARS["."].match(cell) or _GRAMMARS[","].match(cell))


def is_amount(cell: str) -> bool:
    """Whether it is a number, with or without a currency or unit."""
    return is_number(bare([cell])[0])


def _in_ascii(cell: str) -> str:
    """With plain digits and signs. An accountant's brackets are a minus."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-").replace("\u2019", "'")
    return f"-{cell[1:-1]}" if cell.startswith("(") and cell.endswith(")") else cell


def bare(cells: Iterable[str]) -> list[str]:
    """The cells in ASCII, less their currency or unit if most of them share one."""
    cells = list(map(_in_ascii, cells))
    units = Counter(match.group(2, 4) for cell in cells[:100] if (match := _AMOUNT.fullmatch(cell)))
    unit = max(units, key=units.__getitem__, default=("", None))
    if unit == ("", None) or 2 * units[unit] <= units.total():
        return cells
    matches = zip(cells, map(_AMOUNT.fullmatch, cells), strict=True)
    return [match[1] + match[3] if match and match.group(2, 4) == unit else cell for cell, match in matches]


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that more of the cells can be read with, or `None` if they read equally well with both."""
    votes = sum(bool(_GRAMMARS["."].match(cell)) - bool(_GRAMMARS[","].match(cell)) for cell in cells)
    if votes == 0:
        return None
    return "." if votes > 0 else ","


def plain(cells: pa.Array, mark: str) -> pa.Array:
    """The numbers among bare cells with a decimal point and no grouping, and null for all else.

    >>> plain(pa.array(["1.234,50", "-2", "two"]), ",").to_pylist()
    ['1234.50', '-2', None]
    """
    numbers = pc.if_else(pc.match_substring_regex(cells, _GRAMMARS[mark].pattern), cells, None)
    return pc.replace_substring(pc.replace_substring_regex(numbers, f"[{GROUPING[mark]}]", ""), ",", ".")
