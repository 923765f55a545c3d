"""A quick look at every column and every pair of columns, for those that deserve an exact trial."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from torchml.selection.curves import RANK_TOLERANCE, Curves

CURVE_IN_A_PAIR = 3  # functions of a number: enough for a cubic
LEVELS_IN_A_PAIR = 7  # functions of a category: enough for its eight commonest values
MOST_OUTPUTS = 3  # principal directions of what is left, which stand for many classes
MOST_PAIR_FUNCTIONS = 3000  # their square is held in memory
FLOAT32_TOLERANCE = 1e-5  # of a function's variance, below which what float32 leaves of it is rounding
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
    """Of any terms beside the orthonormal `basis`, in float32."""
    known = side_by_side([basis.float(), left.float()])
    found = left.new_zeros(len(terms), 2)
    for place, term in enumerate(terms):
        lying = torch.cat([part.T.float() for part in term.parts(curves).values()])
        lying -= lying.mean(1, keepdim=True)
        inside, sums = (lying @ known).double().split([basis.shape[1], left.shape[1]], dim=1)
        gram = (lying @ lying.T).double()
        sizes = gram.diagonal().clamp(min=1).sqrt()[:, None]  # a product of rare levels may be large
        gram = (gram - inside @ inside.T) / sizes / sizes.T
        found[place] = torch.stack(_explained(gram, sums / sizes, FLOAT32_TOLERANCE))
    return Prospects(terms, *found.T)


def side_by_side(parts: Iterable[Tensor]) -> Tensor:
    """Columns joined so that each lies in one piece."""
    return torch.cat([part.T for part in parts]).T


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
    u, outputs = curves.functions.T[places, ::stride].float(), outputs[::stride].T.contiguous()
    explained = sum(((u * y) @ u.T).square() for y in outputs)
    squares, u_squared = outputs.square().sum(0), u.square()
    noise = (u_squared * ((squares + squares.mean()) / 2)) @ u_squared.T
    ratios = (explained / noise).nan_to_num(0)

    sizes = torch.tensor(list(widths.values()))
    members = torch.eye(len(sizes)).repeat_interleave(sizes, dim=1).to(ratios)
    return _surprise(members @ ratios @ members.T, sizes.outer(sizes).to(ratios))


def _in_a_pair(curves: Curves, column: int) -> int:
    return LEVELS_IN_A_PAIR if curves.categorical[column] else CURVE_IN_A_PAIR


def _surprise(chi_squared: Tensor, freedom: Tensor) -> Tensor:
    """About how many standard deviations a chi-squared value lies above chance, by Fisher's square root."""
    return abs(2 * chi_squared) ** 0.5 - (2 * freedom - 1) ** 0.5
