"""Numbers as a reader wants them."""

from collections.abc import Iterable

import numpy as np

DIGITS, MOST_DIGITS = 3, 9
KEPT_DIGITS = 5  # of a computed value in a table
NOISE = 1e-6  # of a column's range: less than this beside 0 is rounding


def amount(value: float, digits: int = DIGITS) -> str:
    """A number for a sentence. Four figures have no comma, as they may be a year.

    >>> amount(1234567.8), amount(2024.0), amount(37.0), amount(0.012345)
    ('1,234,568', '2024', '37', '0.0123')
    """
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.0f}"
    return f"{value + 0.0:.{digits}g}"  # adding 0 takes the sign off -0


def amounts(values: Iterable[float]) -> list[str]:
    """With as many digits as it takes to tell them apart.

    >>> amounts([1013.2, 1013.4])
    ['1013.2', '1013.4']
    """
    values = list(values)
    for digits in range(DIGITS, MOST_DIGITS):
        texts = [amount(value, digits) for value in values]
        if len(set(texts)) == len(set(values)):
            return texts
    return [amount(value) for value in values]


def ticks(values: np.ndarray) -> list[str]:
    """The labels along a scale. One that is nothing beside the next is 0.

    >>> ticks(np.array([4.85e-06, 0.893, 2.23]))
    ['0', '0.893', '2.23']
    """
    is_nothing = np.abs(values) < 10.0**-DIGITS * np.abs(np.gradient(values)) if len(values) > 1 else False
    return amounts(np.where(is_nothing, 0, values).tolist())


def counted(number: int, noun: str) -> str:
    """A number with its noun.

    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def percent(share: float) -> str:
    """Whole percents, with a decimal where those would say none or all.

    >>> percent(0.244), percent(0.003), percent(1.0)
    ('24%', '0.3%', '100%')
    """
    if 0 < min(share, 1 - share) < 0.001:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}" if 0 < min(share, 1 - share) < 0.01 else f"{share:.0%}"


def rounded(values: np.ndarray, span: float) -> np.ndarray:
    """Computed values without their meaningless digits: five of each value, or of the column's `span` if that is less.

    >>> rounded(np.array([1e-15, 2.7182818, 1700000123.456]), span=5000.0).tolist()
    [0.0, 2.7183, 1700000123.5]
    """
    values = values.astype(np.float64)
    if not span > 0:
        return values
    sizes = np.abs(np.nan_to_num(values)).clip(NOISE * span, span)
    decimals = KEPT_DIGITS - 1 - np.floor(np.log10(sizes)).astype(int)
    return np.array([round(value, places) for value, places in zip(values.tolist(), decimals.tolist(), strict=True)])
