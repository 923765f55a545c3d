"""The terms of a fit, and a quick estimate of what each would add, for those that deserve an exact trial."""

from typing import NamedTuple

import torch
from torch import Tensor

from torchml.selection.curves import RANK_TOLERANCE, Curves, side_by_side

CURVE_IN_A_PAIR = 3  # functions of a number: enough for a cubic
LEVELS_IN_A_PAIR = 7  # functions of a category: enough for its eight commonest values
FLOAT32_TOLERANCE = 1e-5  # of a function's variance, below which what float32 leaves of it is rounding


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
            a, b = (curves.first(column, functions_in_a_pair(curves, column, self.curved)) for column in self.columns)
            parts[self.columns] = (a.T[:, None] * (b.T * len(a) ** 0.5)).flatten(0, 1).T
        return parts

    def functions(self, curves: Curves) -> Tensor:
        return side_by_side(self.parts(curves).values())


class Prospects(NamedTuple):
    """For some terms: the squares that each would explain, and the number of directions that it would add."""

    terms: list[Term]
    explained: Tensor
    n_added: Tensor

    def among(self, columns: set[int]) -> "Prospects":
        places = [place for place, term in enumerate(self.terms) if columns.issuperset(term.columns)]
        return Prospects([self.terms[place] for place in places], self.explained[places], self.n_added[places])


class SingleColumns:
    """What each column's terms would add to a growing fit. Only `add` reads the rows."""

    def __init__(self, curves: Curves, target: Tensor) -> None:
        self.functions = curves.functions
        self.sums = self.functions.T @ target  # of each function times what is left to explain
        straight = [column for column in range(len(curves)) if _can_be_straight(curves, column)]
        kinds = [
            [Term((column,), curved=False) for column in straight],
            [Term((column,), curved=True) for column in range(len(curves)) if not curves.categorical[column]],
            [Term((column,), curved=True) for column in range(len(curves)) if curves.categorical[column]],
        ]
        self.terms = [term for kind in kinds for term in kind]
        self.places = [_places(curves, kind).to(target.device) for kind in kinds if kind]
        # The products of each term's functions, less their parts in the fit
        self.grams = [torch.diag_embed((places >= 0).to(target.dtype)) for places in self.places]

    def add(self, directions: Tensor, left: Tensor) -> None:
        """The fit gains these orthonormal directions. `left` is what it left without them."""
        inside = (directions.T @ self.functions).T
        self.sums -= inside @ (directions.T @ left)
        for gram, own in zip(self.grams, self._by_term(inside), strict=True):
            gram -= own @ own.mT

    def prospects(self) -> Prospects:
        pairs = zip(self.grams, self._by_term(self.sums), strict=True)
        explained, n_added = zip(*(_explained(gram, sums, RANK_TOLERANCE) for gram, sums in pairs), strict=True)
        return Prospects(self.terms, torch.cat(explained), torch.cat(n_added))

    def _by_term(self, values: Tensor) -> list[Tensor]:
        padded = torch.nn.functional.pad(values, (0, 0, 0, 1))  # place -1 reads zeros
        return [padded[places] for places in self.places]


def prospects_of(terms: list[Term], curves: Curves, basis: Tensor, left: Tensor) -> Prospects:
    """Of any terms beside the orthonormal `basis`. The `curves` are in float32, which is enough for a prospect."""
    known = side_by_side([basis.float(), left.float()])
    found = left.new_zeros(len(terms), 2)
    for place, term in enumerate(terms):
        lying = term.functions(curves).T
        lying -= lying.mean(1, keepdim=True)
        inside, sums = (lying @ known).double().split([basis.shape[1], left.shape[1]], dim=1)
        gram = (lying @ lying.T).double()
        sizes = gram.diagonal().clamp(min=1).sqrt()[:, None]  # a product of rare levels may be large
        gram = (gram - inside @ inside.T) / sizes / sizes.T
        found[place] = torch.stack(_explained(gram, sums / sizes, FLOAT32_TOLERANCE))
    return Prospects(terms, *found.T)


def functions_in_a_pair(curves: Curves, column: int, curved: bool) -> int:
    """How many of a column's functions are multiplied by those of another."""
    most = LEVELS_IN_A_PAIR if curves.categorical[column] else CURVE_IN_A_PAIR
    return min(curves.stops[column] - curves.starts[column], most if curved else 1)


def _explained(gram: Tensor, sums: Tensor, ridge: float) -> tuple[Tensor, Tensor]:
    """The squares that least squares explains, s' G^-1 s, and the rank of G."""
    size = gram.shape[-1]
    inverse = torch.linalg.inv_ex(gram + ridge * torch.eye(size, dtype=gram.dtype, device=gram.device)).inverse
    rank = size - ridge * inverse.diagonal(dim1=-2, dim2=-1).sum(-1)
    return (sums * (inverse @ sums)).sum((-2, -1)), rank


def _can_be_straight(curves: Curves, column: int) -> bool:
    return not curves.categorical[column] and curves.stops[column] > curves.starts[column] + 1


def _places(curves: Curves, singles: list[Term]) -> Tensor:
    """(terms, functions): where each term's functions are in `curves`, and then -1."""
    starts = torch.tensor([curves.starts[term.columns[0]] for term in singles])
    stops = torch.tensor([curves.stops[term.columns[0]] for term in singles]) if singles[0].curved else starts + 1
    places = starts[:, None] + torch.arange(max(int((stops - starts).max()), 1))
    return places.where(places < stops[:, None], -1)
