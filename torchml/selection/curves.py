"""Each column as a few orthonormal functions, whose sums can follow any smooth effect of it."""

from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor

from torchml.tables.amounts import PERCENTILES, percentiles

MOST_BENDS = 5
ROWS_A_BEND = 50  # so that a small table does not spend its evidence on curves
RANK_TOLERANCE = 1e-8  # of a direction's variance, below which it is rounding


@dataclass(frozen=True)
class Curves:
    """`functions` is (rows, functions), column after column. A column's smoothest function comes first."""

    functions: Tensor
    starts: list[int]
    stops: list[int]
    categorical: list[bool]

    @classmethod
    def of(cls, columns: list[Tensor], categorical: list[bool]) -> "Curves":
        """From the prepared vectors of each column: one feature for a number, and one for each category."""
        parts = [
            (_levels if is_category else _line_and_bends)(column.double()).float()
            for column, is_category in zip(columns, categorical, strict=True)
        ]
        stops = list(accumulate(part.shape[1] for part in parts))
        return cls(torch.cat(parts, dim=1), [0, *stops[:-1]], stops, categorical)

    def __len__(self) -> int:
        return len(self.starts)

    def first(self, column: int, n_functions: int | None = None) -> Tensor:
        """The first functions of a column, or all."""
        return self.functions[:, self.starts[column] : self.stops[column]][:, :n_functions].double()


def orthonormal(vectors: Tensor, beside: Tensor | None = None) -> Tensor:
    """A basis for what the centred `vectors` add to the orthonormal columns `beside`, the largest direction first."""
    vectors = vectors - vectors.mean(0)
    size = vectors.square().sum()
    if beside is not None:
        vectors = vectors - beside @ (beside.T @ vectors)
    variances, axes = torch.linalg.eigh(vectors.T @ vectors)
    kept = variances > RANK_TOLERANCE * size
    return vectors @ (axes[:, kept] / variances[kept].sqrt()).flip(1)


def _levels(indicators: Tensor) -> Tensor:
    return orthonormal(indicators.nan_to_num(0))  # a gap is a level of its own


def _line_and_bends(z: Tensor) -> Tensor:
    """A straight line, then bends at equal shares of the rows, and whether the value is missing."""
    n_bends = min(max(len(z) // ROWS_A_BEND, 1), MOST_BENDS)
    places = [int(PERCENTILES * (bend + 0.5) / n_bends) for bend in range(n_bends)]
    knots = percentiles(z)[0, places]
    filled = z.nan_to_num(0)
    line = orthonormal(filled)
    return torch.cat([line, orthonormal(torch.cat([(filled - knots).relu(), z.isnan()], dim=1), line)], dim=1)
