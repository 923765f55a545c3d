"""Each column as a few orthonormal functions, whose sums can follow any smooth effect of it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import accumulate

import torch
from torch import Tensor

from torchml.kernels import allocate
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
        ordered = [parts[place] for place in range(len(columns))]
        stops = list(accumulate(part.shape[1] for part in ordered))
        return cls(side_by_side(ordered), [0, *stops[:-1]], stops, categorical)

    def __len__(self) -> int:
        return len(self.starts)

    def in_float32(self) -> "Curves":
        return replace(self, functions=self.functions.float())

    def first(self, column: int, n_functions: int | None = None) -> Tensor:
        """The first functions of a column, or all."""
        return self.functions[:, self.starts[column] : self.stops[column]][:, :n_functions]


def side_by_side(parts: Iterable[Tensor]) -> Tensor:
    """Columns joined so that each lies in one piece."""
    lying = [part.T for part in parts]
    joined = allocate(lying[0], sum(map(len, lying)), lying[0].shape[1])
    return torch.cat(lying, out=joined).T


def orthonormal(vectors: Tensor, beside: Tensor | None = None) -> Tensor:
    """A basis for what the centred `vectors` add to the orthonormal columns `beside`, the largest direction first.

    The `vectors` are overwritten.
    """
    basis, ranks = _padded_bases(vectors.T[None], None if beside is None else beside.T[None])
    return basis[0, : int(ranks)].T


def _padded_bases(lying: Tensor, beside: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """`orthonormal` for a batch, with zeros beyond each rank, and those ranks.

    All are (batch, vectors, rows), since long rows multiply several times faster than long columns.
    """
    lying -= lying.mean(-1, keepdim=True)
    size = torch.linalg.vector_norm(lying, dim=(1, 2)).square()
    if beside is not None:
        lying.baddbmm_(lying @ beside.mT, beside, alpha=-1)
    variances, axes = torch.linalg.eigh(lying @ lying.mT)
    kept = variances > RANK_TOLERANCE * size[:, None]
    scaled = axes * variances.rsqrt().where(kept, 0)[:, None]
    return torch.bmm(scaled.flip(-1).mT, lying, out=allocate(lying, *lying.shape)), kept.sum(-1)


def _levels(indicators: Tensor) -> Tensor:
    return orthonormal(side_by_side([indicators]).nan_to_num_(0).double())  # a gap is a level of its own


def _lines_and_bends(z: Tensor) -> list[Tensor]:
    """For each column a straight line, then bends at equal shares of the rows, and whether the value is missing."""
    n_bends = min(max(len(z) // ROWS_A_BEND, 1), MOST_BENDS)
    places = [int(PERCENTILES * (bend + 0.5) / n_bends) for bend in range(n_bends)]
    knots = percentiles(in_order(z))[:, places, None]
    values = z.T.contiguous().double()[:, None]  # (columns, 1, rows)
    filled = values.nan_to_num(0)
    hinges = torch.cat([(filled - knots).relu_(), values.isnan()], dim=1)
    lines, n_lines = _padded_bases(filled)
    bends, ranks = _padded_bases(hinges, lines)
    both = torch.cat([lines, bends], dim=1)
    return [own[1 - n : 1 + rank].T for own, n, rank in zip(both, n_lines.tolist(), ranks.tolist(), strict=True)]
