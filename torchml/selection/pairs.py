"""A quick look at every pair of columns, for the few whose product may explain what a fit has left."""

import torch
from torch import Tensor

from torchml.kernels import product
from torchml.selection.curves import Curves
from torchml.selection.screening import Term, functions_in_a_pair

MOST_OUTPUTS = 3  # principal directions of what is left, which stand for many classes
MOST_FUNCTIONS = 3000  # their square is held in memory
PRODUCTS = 2**35  # multiplications in one search for pairs, which take about a second
FUNCTIONS_AT_ONCE = 64  # each block meets only those from itself on, which halves the work on a wide table


class PairScreen:
    """The straight pairs of columns, or the `curved` ones. A table too wide for them has none."""

    def __init__(self, curves: Curves, curved: bool) -> None:
        self.curved = curved
        widths = [functions_in_a_pair(curves, column, curved) for column in range(len(curves))]
        if sum(widths) > MOST_FUNCTIONS:
            widths = [0] * len(curves)
        self.columns = [column for column, width in enumerate(widths) if width]
        self.widths = torch.tensor([widths[column] for column in self.columns], dtype=torch.long)
        places = [curves.starts[column] + offset for column in self.columns for offset in range(widths[column])]
        self.functions = curves.functions.T[places]
        self.squares = self.functions.square()

    def promising(self, left: Tensor, most: int, settled: list[int], copies: set[int]) -> list[Term]:
        """The pairs whose products correlate most with what is `left`, except those of two `settled` columns.

        The best pairs without `copies` come too, or a column's copies would crowd out its own pairs.
        """
        if len(self.columns) < 2:
            return []
        merits = self._merits(_main_outputs(left).float())
        is_open = torch.tensor([column not in settled for column in self.columns])
        candidates = (is_open[:, None] | is_open).triu(diagonal=1)
        pairs = _best(merits, candidates, most)
        if copies:
            is_original = torch.tensor([column not in copies for column in self.columns])
            pairs += _best(merits, candidates & is_original[:, None] & is_original, most)
        return [Term((self.columns[a], self.columns[b]), self.curved) for a, b in dict.fromkeys(pairs)]

    def _merits(self, outputs: Tensor) -> Tensor:
        """(columns, columns), above the diagonal: how far the functions of each pair stand out from noise."""
        ratios = self._ratios(outputs).cpu()
        owners = torch.arange(len(self.columns)).repeat_interleave(self.widths)
        by_row = ratios.new_zeros(len(self.columns), len(owners)).index_add_(0, owners, ratios)
        by_pair = ratios.new_zeros(len(self.columns), len(self.columns)).index_add_(1, owners, by_row)
        return _surprise(by_pair, self.widths.outer(self.widths))

    def _ratios(self, outputs: Tensor) -> Tensor:
        """For functions u before v: the squares of sum_n y_n u_n v_n, over their variance under noise."""
        n_functions, n_rows = self.functions.shape
        stride = 1 + (len(outputs) + 1) * n_rows * n_functions**2 // PRODUCTS
        u, u_squared, y = (each[:, ::stride].contiguous() for each in (self.functions, self.squares, outputs))
        y_squared = y.square().sum(0)
        variances = (y_squared + y_squared.mean()) / 2  # halfway between each row's own and the common one
        ratios = u.new_zeros(n_functions, n_functions)
        for start in range(0, n_functions, FUNCTIONS_AT_ONCE):
            block = slice(start, start + FUNCTIONS_AT_ONCE)
            sums = product(u[start:], (y[:, None] * u[block]).flatten(0, 1))
            explained = sums.square().unflatten(1, (len(y), -1)).sum(1)
            noise = product(u_squared[start:], variances * u_squared[block])
            ratios[block, start:] = (explained / noise).T
        return ratios.nan_to_num(0)


def _best(merits: Tensor, candidates: Tensor, most: int) -> list[tuple[int, int]]:
    """The rows and columns of the highest `merits` among the `candidates`."""
    rows, columns = candidates.nonzero(as_tuple=True)
    best = merits[rows, columns].topk(min(most, len(rows))).indices
    return list(zip(rows[best].tolist(), columns[best].tolist(), strict=True))


def _main_outputs(left: Tensor) -> Tensor:
    """(outputs, rows): what is left, along its principal directions."""
    _, axes = torch.linalg.eigh(left.T @ left)
    n_outputs = min(max(len(axes) - 1, 1), MOST_OUTPUTS)  # the indicators of the classes add up to a constant
    return axes[:, -n_outputs:].T @ left.T


def _surprise(chi_squared: Tensor, freedom: Tensor) -> Tensor:
    """About how many standard deviations a chi-squared value lies above chance, by Fisher's square root."""
    return abs(2 * chi_squared) ** 0.5 - (2 * freedom - 1) ** 0.5
