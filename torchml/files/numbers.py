"""Numbers as people write them: `1,234.5`, `1.234,5`, `1 234,5`, `(123.66)`, `$12`, `12 kg`."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import polars as pl

GAPS = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none"])
GAP_SPELLINGS = sorted({"NaN", *GAPS, *map(str.upper, GAPS), *map(str.title, GAPS)})
GROUPING = {".": ", '", ",": ". '"}  # what sets off thousands, for each decimal mark

_CURRENCY = r"[A-Z]{0,2}\$|[£¥\u20a0-\u20bf]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD"
_AMOUNT = re.compile(rf"([-+]?)({_CURRENCY}|) *([-+]?[\d.,][\d.,' ]*?) ?([^\W\d_][^\d\s]{{0,5}}|%|{_CURRENCY}|°\w?)?")
# What accountants write, and what it means: (5), $(5), (5)% and 5.00- are negative, and a dash after a currency is 0.
_LEDGER = [
    (re.compile(rf"^({_CURRENCY}|) *\((.+)\)(%?)$"), r"-\1\2\3"),
    (re.compile(r"^([\d.,]+[.,]\d+)-$"), r"-\1"),
    (re.compile(rf"^({_CURRENCY}) *-$"), r"\g<1>0"),
]


def _grammar(mark: str) -> re.Pattern:
    grouped = (rf"[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+" for group in GROUPING[mark])
    lakhs = [r"[1-9]\d?(?:,\d\d)+,\d{3}"] if mark == "." else []  # as in India
    whole = "(?:" + "|".join([*grouped, *lakhs, r"\d+"]) + ")"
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
    """With plain digits and signs."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-").replace("\u2019", "'")
    if cell.endswith((")", "%", "-")):
        for pattern, meaning in _LEDGER:
            cell = pattern.sub(meaning, cell)
    return cell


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


def plain(cells: pl.Series, mark: str) -> pl.Series:
    """The numbers among bare cells with a decimal point and no grouping, and null for all else.

    >>> plain(pl.Series(["1.234,50", "-2", "two"]), ",").to_list()
    ['1234.50', '-2', None]
    """
    numbers = cells.str.extract(_GRAMMARS[mark].pattern.replace(r"\d", "[0-9]"), 0)
    return numbers.str.replace_all(f"[{GROUPING[mark]}]", "").str.replace(",", ".", literal=True)
