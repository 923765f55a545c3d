"""What is not to be learned from: stray words, gaps and their codes, and rows of totals."""

import math
import re
import shlex
from collections import Counter
from itertools import product

import numpy as np
import polars as pl

from torchml.files.columns import SURVEY, Column, spread
from torchml.files.options import NO_CODE

_TOTAL = re.compile(r"((grand|sub)[ -]?)?(total[es]?|sum|summe|gesamt|mean|average)\W*", re.I)
_USUAL_CODE = re.compile(r"-(99+(\.9+)?|3276[78]|.*e\+[1-9]\d+)")  # nines, or the lowest that a type holds
FEWEST_CODES, LEAST_SHARE = 4, 0.01  # rarer extremes are outliers, which the learners report


def find_fault(column: Column, values: np.ndarray, rows: np.ndarray, codes: list[float], gaps: bool) -> str | None:
    """Where and why a column cannot be taken as numbers, and the remedies."""
    where = f"column {column.name!r}"
    if not column.mark:
        problem = f"the mark in {column.marked[0]!r} may set off decimals or thousands"
        return f"{where}: {problem}: give the decimal mark, --decimal . or --decimal ,"
    if found := [f"{code:.15g}" for code in codes if code in values]:
        remedy = f"give --missing {found[0]} if it marks a gap, or --missing {NO_CODE} if it is data"
        return f"{where}: {found[0]} repeats far outside the other values: {remedy}"
    if column.strays.any():
        first = column.strays.argmax()
        cell = column.cells[int(first)]
        problem = f"{cell[:40]!r} is not a number: correct it"
        if len(cell) <= 40 and cell.isprintable():
            problem += f", give --missing {shlex.quote(cell)} if it marks a gap"
    elif np.isfinite(values).all():
        return None
    elif np.isinf(values).any():
        first, problem = np.isinf(values).argmax(), "the value is infinite: correct it"
    elif not gaps and (is_gap := np.isnan(values)).any():
        first, problem = is_gap.argmax(), f"the value is missing ({is_gap.sum():,} in this column): fill it in"
    else:
        return None
    remedy = f"or leave out the row (--skip {rows[first]}) or the column (--ignore {shlex.quote(column.name)})"
    return f"row {rows[first]}, {where}: {problem}, {remedy}"


def row_of_totals(columns: list[Column], measurements: list[Column]) -> int | None:
    """The position of a first or last row that is labelled as a total, or of a last row of sums."""
    if not measurements or len(measurements[0].source) < 3:
        return None
    for end, column in product((-1, 0), columns):
        label = column.source[end]
        if _TOTAL.fullmatch(str(label)) and (column.cells == label).sum() == 1:
            return end
    sums = [column.finite for column in measurements[:5] if _ends_with_sum(column.floats)]
    # One column is evidence enough in a narrow table, if nothing cancels in it.
    is_sure = len(sums) > 1 or (sums and len(measurements) <= 2 and not (sums[0] < 0).any())
    return -1 if is_sure else None


def _ends_with_sum(floats: pl.Series) -> bool:
    above = floats.head(-1).drop_nans()
    return math.isclose(floats[-1] or math.nan, above.sum(), rel_tol=1e-3) and (above > 0).sum() > 3


def gap_codes(measurements: list[Column]) -> list[float]:
    """Numbers that repeat far outside the range of several columns, or of one if they are like -999."""
    counts = Counter(code for column in measurements for code in _far_repeats(column))
    return [code for code, n_columns in counts.items() if n_columns > 1 or _USUAL_CODE.fullmatch(f"{code:g}")]


def _far_repeats(column: Column) -> list[float]:
    """The extremes that repeat, and lie twice the range of the other values away from them."""
    found, values = [], spread(column.floats, SURVEY).to_numpy()
    for code in np.fmin.reduce(values), np.fmax.reduce(values):
        is_plausible = np.isfinite(code) and (code < 0 or code >= 99)  # 0 or 10 beside 1 and 2 are ordinary
        if is_plausible and np.count_nonzero(values == code) >= max(FEWEST_CODES, LEAST_SHARE * len(values)):
            rest = values[np.isfinite(values) & (values != code)]
            if len(rest) and 0 < 2 * np.ptp(rest) < np.abs(rest - code).min():
                found.append(float(code))
    return found
