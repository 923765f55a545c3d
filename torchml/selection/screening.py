"""A quick look at every column and every pair of columns, for those that deserve an exact trial."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchml.selection.curves import Curves

CURVE_IN_A_PAIR = 3  # functions of a number: enough for a cubic
LEVELS_IN_A_PAIR = 7  # functions of a category: enough for its eight commonest values
MOST_OUTPUTS = 3  # principal directions of what is left, which stand for many classes
MOST_PAIR_FUNCTIONS = 3000  # their square is held in memory
PRODUCTS = 2**35  # multiplications in one search for pairs, which take about a second


class Term(NamedTuple):
    """The effect of one column or of a pair: straight, or curved. A category's effect is always curved."""

    columns: tuple[int, ...]
    curved: bool

    def parts(self, curves: Curves) -> dict[tuple[int, ...], Tensor]:
        """Its functions, under the columns that they depend on. A pair brings the effects of its columns alone."""
        parts: dict[tuple[int, ...], Tensor] = {
            (column,): curves.first(column, None if self.curved else 1) for column in self.columns
        }
        if len(self.columns) == 2:
            a, b = (curves.first(column, _in_a_pair(curves, column) if self.curved else 1) for column in self.columns)
            parts[self.columns] = (a[:, :, None] * b[:, None, :]).flatten(1) * len(a) ** 0.5
        return parts

    def functions(self, curves: Curves) -> Tensor:
        return torch.cat(list(self.parts(curves).values()), dim=1)

    def without(self, column: int) -> "Term":
        return Term(tuple(other for other in self.columns if other != column), self.curved)


def promising_columns(curves: Curves, left: Tensor) -> list[Term]:
    """Every column's terms, from the one that correlates most with what is `left` to explain."""
    explained = (curves.functions.T @ left.float()).square().sum(1).double() * len(left) / left.square().sum()
    running = [0.0, *explained.cumsum(0).tolist()]
    merits = {}
    for column, (start, stop) in enumerate(zip(curves.starts, curves.stops, strict=True)):
        if stop > start:
            merits[Term((column,), curved=True)] = _surprise(running[stop] - running[start], stop - start)
        if stop > start + 1 and not curves.categorical[column]:
            merits[Term((column,), curved=False)] = _surprise(running[start + 1] - running[start], 1)
    return sorted(merits, key=merits.__getitem__, reverse=True)


def promising_pairs(curves: Curves, left: Tensor, most: int, settled: list[int]) -> list[Term]:
    """The pairs whose products correlate most with what is `left`: the best `most` straight, and as many curved.

    Pairs of two `settled` columns are passed over.
    """
    _, axes = torch.linalg.eigh(left.T @ left)
    n_outputs = min(max(len(axes) - 1, 1), MOST_OUTPUTS)  # the indicators of the classes add up to a constant
    outputs = left @ axes[:, -n_outputs:]
    found = []
    for curved in (False, True):
        widths = {}
        for column, (start, stop) in enumerate(zip(curves.starts, curves.stops, strict=True)):
            if stop > start:
                widths[column] = min(stop - start, _in_a_pair(curves, column) if curved else 1)
        if len(widths) > 1 and sum(widths.values()) <= MOST_PAIR_FUNCTIONS:
            merits = _merits_of_pairs(curves, widths, outputs.float()).cpu()
            columns = torch.tensor(list(widths))
            places = torch.triu_indices(len(columns), len(columns), offset=1)
            places = places[:, ~torch.isin(columns[places], torch.tensor(settled)).all(0)]
            best = merits[places[0], places[1]].topk(min(most, places.shape[1])).indices
            found += [Term(tuple(pair), curved) for pair in columns[places[:, best]].T.tolist()]
    return found


def _merits_of_pairs(curves: Curves, widths: dict[int, int], outputs: Tensor) -> Tensor:
    """By the squares of sum_n y_n u_n v_n, each over its variance under noise, for functions u and v of a pair."""
    places = [curves.starts[column] + offset for column, width in widths.items() for offset in range(width)]
    stride = 1 + (outputs.shape[1] + 1) * len(outputs) * len(places) ** 2 // PRODUCTS
    u, outputs = curves.functions[::stride, places], outputs[::stride]
    explained = sum(((u * y[:, None]).T @ u).square() for y in outputs.T)
    squares = outputs.square().sum(1, keepdim=True)
    noise = (u.square() * (squares + squares.mean()) / 2).T @ u.square()
    ratios = (explained / noise).nan_to_num(0)

    sizes = torch.tensor(list(widths.values()))
    members = torch.eye(len(sizes)).repeat_interleave(sizes, dim=1).to(ratios)
    return _surprise(members @ ratios @ members.T, sizes.outer(sizes).to(ratios))


def _in_a_pair(curves: Curves, column: int) -> int:
    return LEVELS_IN_A_PAIR if curves.categorical[column] else CURVE_IN_A_PAIR


def _surprise(chi_squared: Any, freedom: Any) -> Any:
    """About how many standard deviations a chi-squared value lies above chance, by Fisher's square root."""
    return abs(2 * chi_squared) ** 0.5 - (2 * freedom - 1) ** 0.5
