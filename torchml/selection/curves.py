"""Each column as a few orthonormal functions, whose sums can follow any smooth effect of it."""

from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor

from torchml.tables.amounts import PERCENTILES, in_order, percentiles

MOST_BENDS = 5
ROWS_A_BEND = 50  # so that a small table does not spend its evidence on curves
VALUES_AT_ONCE = 2**15  # of the numbers whose curves are made together: these stay in the cache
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
        parts = {place: _levels(column) for place, column in enumerate(columns) if categorical[place]}
        numbers = [place for place in range(len(columns)) if place not in parts]
        n_at_once = max(VALUES_AT_ONCE // len(columns[0]), 1)
        for start in range(0, len(numbers), n_at_once):
            places = numbers[start : start + n_at_once]
            z = torch.cat([columns[place] for place in places], dim=1)
            parts |= zip(places, _lines_and_bends(z), strict=True)
        in_order = [parts[place].T for place in range(len(columns))]
        stops = list(accumulate(map(len, in_order)))
        functions = torch.cat(in_order).T  # so that each function lies in one piece
        return cls(functions, [0, *stops[:-1]], stops, categorical)

    def __len__(self) -> int:
        return len(self.starts)

    def first(self, column: int, n_functions: int | None = None) -> Tensor:
        """The first functions of a column, or all."""
        return self.functions[:, self.starts[column] : self.stops[column]][:, :n_functions]


def orthonormal(vectors: Tensor, beside: Tensor | None = None) -> Tensor:
    """A basis for what the centred `vectors` add to the orthonormal columns `beside`, the largest direction first."""
    basis, rank = _padded_basis(vectors, beside)
    return basis[:, : int(rank)]


def _padded_basis(vectors: Tensor, beside: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """`orthonormal` for a batch, with zeros beyond each rank, and those ranks."""
    lying = vectors.mT  # long rows multiply several times faster than long columns
    lying = lying - lying.mean(-1, keepdim=True)
    size = torch.linalg.matrix_norm(lying).square()
    if beside is not None:
        lying -= (lying @ beside) @ beside.mT
    variances, axes = torch.linalg.eigh(lying @ lying.mT)
    kept = variances > RANK_TOLERANCE * size[..., None]
    scaled = axes * variances.rsqrt().where(kept, 0)[..., None, :]
    return (scaled.flip(-1).mT @ lying).mT, kept.sum(-1)


def _levels(indicators: Tensor) -> Tensor:
    return orthonormal(indicators.nan_to_num(0).double())  # a gap is a level of its own


def _lines_and_bends(z: Tensor) -> list[Tensor]:
    """For each column a straight line, then bends at equal shares of the rows, and whether the value is missing."""
    n_bends = min(max(len(z) // ROWS_A_BEND, 1), MOST_BENDS)
    places = [int(PERCENTILES * (bend + 0.5) / n_bends) for bend in range(n_bends)]
    knots = percentiles(in_order(z))[:, places, None]
    values = z.T.contiguous().double()[:, None]  # (columns, 1, rows)
    filled = values.nan_to_num(0)
    lines, n_lines = _padded_basis(filled.mT)
    bends, ranks = _padded_basis(torch.cat([(filled - knots).relu(), values.isnan()], dim=1).mT, lines)
    both = torch.cat([lines.mT, bends.mT], dim=1)
    return [own[1 - n : 1 + rank].T for own, n, rank in zip(both, n_lines.tolist(), ranks.tolist(), strict=True)]
