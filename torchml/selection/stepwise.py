"""Choosing columns by what each adds to the others.

The target Y, a number or the indicators of the classes, is fitted by least squares as a sum of terms
f_j(x_j) and f_jk(x_j, x_k). The term that explains most of what is left joins, as long as that is more than
chance and not negligible. Then columns leave that later ones have made needless.
"""

from collections import defaultdict
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from torchml.kernels import allocate
from torchml.selection.curves import Curves, orthonormal, side_by_side
from torchml.selection.pairs import PairScreen
from torchml.selection.screening import Prospects, SingleColumns, Term, prospects_of

FALSE_ALARM = 0.01  # the chance that a column of pure noise joins in one search
NEEDLESS = 0.05  # the chance that one joins which tells of the target, but no more than the chosen ones do
NEGLIGIBLE = 0.01  # of the variance explained or left, whichever is less: with many rows even a trace is significant
ROUNDING = 1e-4  # of the target's variance: a gain that is negligible even in a perfect fit
COPY = 0.9  # a column repeats another that explains this much of it...
GAIN_OF_A_COPY = 0.1  # ...and must then add this much of the variance explained, as a cost may beside a price
MOST_TRIALS = 40  # of candidates in one step, before giving up
PAIRS = 3  # straight ones that are tried exactly, and as many curved
MOST_PAIRS = 4  # after these, a pair must bring a new column: the fit is a means, and need not be perfect
MOST_FUNCTIONS = 1000  # in the fit, whose cost grows as their square
RIDGE = 1e-6  # makes exactly collinear terms solvable


class Trial(NamedTuple):
    term: Term
    directions: Tensor  # that it adds to the fit
    gain: float  # the share of the target's variance that it explains, beyond what noise would
    chance: float  # of so large a gain from noise


class Stepwise:
    """`columns` are (rows, features) each, as a `TablePreparer` gives them. `target` is (rows, outputs)."""

    def __init__(self, columns: list[Tensor], categorical: list[bool], target: Tensor) -> None:
        self.curves = Curves.of(columns, categorical)
        self.rough_curves = self.curves.in_float32()
        self.screens = [PairScreen(self.rough_curves, curved) for curved in (False, True)]
        self.vectors = side_by_side(columns).nan_to_num_(0).float()
        self.vectors -= self.vectors.mean(0)
        self.edges = torch.tensor([0, *accumulate(column.shape[1] for column in columns)])  # of each one's features
        self.variances = self._by_column(self.vectors.square().sum(0))
        target = target.double() - target.double().mean(0)
        self.target = side_by_side([target / target.norm()])
        self._leave(self.target)
        self._room = target.new_zeros(0, len(target))  # for the basis to grow in
        self.basis = self._room.T
        self.singles = SingleColumns(self.curves, self.target)
        self.terms: list[Term] = []
        self.chosen: list[int] = []
        self.copies: set[int] = set()  # of the chosen columns
        self.partners: dict[int, int] = {}  # of the columns that joined in a pair, having been of no use alone
        self._overlaps: dict[int, Tensor] = {}

    def grow(self) -> None:
        """Add terms until none is worth it. Pairs are searched only when single columns have run out."""
        n_columns = len(self.curves)
        n_pairs = n_columns * (n_columns - 1) // 2
        telling = {term.columns[0] for term in self._hopes(self.singles.prospects(), _level(n_columns))}
        while self.basis.shape[1] < min(len(self.target) // 2, MOST_FUNCTIONS) and self.unexplained > ROUNDING:
            singles = self.singles.prospects()
            best = (
                self._best(singles, _level(n_columns))
                # Few rows seldom pass that test twice. Columns that stood out alone are no noise, and need less.
                or self._best(singles.among(telling), NEEDLESS / max(len(telling), 1))
                or self._best(self._pairs(), _level(n_pairs))
            )
            if best is None:
                return
            self._add(best)

    def prune(self, at_most: int | None = None) -> dict[int, float]:
        """Drop the needless columns, and the least useful beyond `at_most`. What the rest add, as they joined."""
        if not self.terms:
            return {}
        needs, gram, sums = self._normal_equations()
        inverse = torch.linalg.inv(gram + RIDGE * torch.eye(len(gram), device=gram.device))
        noise = self.unexplained / (len(self.target) - self.basis.shape[1] - 1)
        while True:
            losses = _losses(needs, inverse, sums, noise)
            least = min(losses, key=losses.__getitem__)
            too_many = at_most is not None and len(losses) > at_most
            if not too_many and (losses[least] > self.negligible or len(losses) == 1):
                return {column: losses[column] for column in self.chosen if column in losses}
            # A pair's other column keeps the effect that it has alone.
            kept = torch.tensor([least not in columns for columns in needs])
            needs = [columns for columns in needs if least not in columns]
            inverse, sums = _inverse_among(inverse, kept), sums[kept]

    def overlaps(self, column: int) -> Tensor:
        """The share of each column's variance that this one explains."""
        if column not in self._overlaps:
            explained = (self.rough_curves.first(column).T @ self.vectors).square().sum(0)
            self._overlaps[column] = (self._by_column(explained) / self.variances).nan_to_num(0)
        return self._overlaps[column]

    def _by_column(self, values: Tensor) -> Tensor:
        running = torch.nn.functional.pad(values.cpu().double().cumsum(0), (1, 0))
        return running[self.edges].diff()

    def _add(self, trial: Trial) -> None:
        new = self._new_columns(trial.term)
        if len(trial.term.columns) == 2:
            a, b = trial.term.columns
            self.partners |= {one: other for one, other in [(a, b), (b, a)] if one in new}
        for column in new:
            self.copies.update((self.overlaps(column) > COPY).nonzero()[:, 0].tolist())
        self.chosen += new
        self.terms.append(trial.term)
        self.singles.add(trial.directions, self.left)
        self._extend_basis(trial.directions)
        explained = (self.left.T @ trial.directions) @ trial.directions.T
        self._leave(self.left - explained.T)

    def _extend_basis(self, directions: Tensor) -> None:
        n_before = self.basis.shape[1]
        n_after = n_before + directions.shape[1]
        if n_after > len(self._room):
            self._room = allocate(directions, 2 * n_after, len(directions))
            self._room[:n_before] = self.basis.T
        self._room[n_before:n_after] = directions.T
        self.basis = self._room[:n_after].T

    def _leave(self, left: Tensor) -> None:
        """Note what the fit leaves of the target."""
        self.left = left
        self.row_squares = left.square().sum(1)
        covariance = left.T @ left
        self.unexplained = covariance.trace().item()
        self.negligible = max(NEGLIGIBLE * min(self.unexplained, 1 - self.unexplained), ROUNDING)
        self.n_outputs = covariance.trace().square() / covariance.square().sum()  # as if independent and equal

    def _new_columns(self, term: Term) -> list[int]:
        return [column for column in term.columns if column not in self.chosen]

    def _pairs(self) -> Prospects:
        n_pairs = sum(len(term.columns) == 2 for term in self.terms)
        settled = self.chosen if n_pairs >= MOST_PAIRS else []
        copies = self.copies.difference(self.chosen)
        pairs = [pair for screen in self.screens for pair in screen.promising(self.left, PAIRS, settled, copies)]
        return prospects_of(pairs, self.rough_curves, self.basis, self.left)

    def _best(self, prospects: Prospects, level: float) -> Trial | None:
        """The best of those that are worth adding. Of two about as good, the one that brings fewer new columns.

        A term's trial is no better than its prospect, so most terms need none.
        """
        hopes = self._hopes(prospects, level)
        best, best_margin = None, 0.0
        for term in sorted(hopes, key=hopes.__getitem__, reverse=True)[:MOST_TRIALS]:
            if hopes[term] <= best_margin:
                break
            trial = self._try(term)
            margin = trial.gain - self._needed(term)
            if trial.chance < level and margin > best_margin:
                best, best_margin = trial, margin
        return best

    def _hopes(self, prospects: Prospects, level: float) -> dict[Term, float]:
        """For the terms that may pass: the most that each can gain beyond what it needs."""
        n_added = prospects.n_added.clamp(min=1)
        gains, chances = self._test(prospects.explained, n_added, n_added * self.unexplained / len(self.left))
        hopeful = zip(prospects.terms, gains.where(chances < level, 0).tolist(), strict=True)
        return {term: gain - self._needed(term) for term, gain in hopeful if gain > self.negligible}

    def _needed(self, term: Term) -> float:
        new = self._new_columns(term)
        if self.copies.intersection(new):
            return max(GAIN_OF_A_COPY * (1 - self.unexplained), self.negligible)
        return max(len(new), 1) * self.negligible

    def _try(self, term: Term) -> Trial:
        directions = orthonormal(term.functions(self.curves), self.basis)
        n_added = directions.shape[1]
        if n_added == 0:
            return Trial(term, directions, 0, 1)
        explained = (directions.T @ self.left).square().sum()
        # Where the term's own rows are noisier than the rest, as in a rare category, theirs is the noise to beat.
        noise = torch.maximum(n_added * self.row_squares.mean(), (directions.T.square() @ self.row_squares).sum())
        return Trial(term, directions, *torch.stack(self._test(explained, n_added, noise)).tolist())

    def _test(self, explained: Tensor, n_added: Tensor | int, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The gain and its chance. Under noise, `explained` is about a multiple of a chi-squared variable."""
        n_rows, n_fitted = self.basis.shape
        noise = noise * n_rows / (n_rows - n_fitted - 1)
        freedom = n_added * self.n_outputs
        return explained - noise, torch.special.gammaincc(freedom / 2, freedom * explained / noise / 2)

    def _normal_equations(self) -> tuple[list[tuple[int, ...]], Tensor, Tensor]:
        """For the functions X of the fit: the columns that each needs, X'X and X'Y."""
        parts: dict[tuple[int, ...], Tensor] = {}  # each function once
        for term in sorted(self.terms, key=lambda term: term.curved):
            parts |= term.parts(self.curves)
        design = side_by_side(parts.values())
        design -= design.mean(0)
        needs = [columns for columns, part in parts.items() for _ in range(part.shape[1])]
        return needs, design.T @ design, design.T @ self.target


def _level(n_searched: int) -> float:
    return FALSE_ALARM / max(2 * n_searched, 1)  # each candidate is tried straight and curved


def _losses(needs: list[tuple[int, ...]], inverse: Tensor, sums: Tensor, noise: float) -> dict[int, float]:
    """How much more is left unexplained without each column, beyond the `noise` that each function explains."""
    coefficients = inverse @ sums
    functions = defaultdict(list)
    for place, columns in enumerate(needs):
        for column in columns:
            functions[column].append(place)
    losses = dict.fromkeys(functions, 0.0)
    for size in set(map(len, functions.values())):  # columns with equally many functions are solved together
        alike = [column for column, places in functions.items() if len(places) == size]
        own = torch.tensor([functions[column] for column in alike])
        weights = coefficients[own]
        lost = weights * torch.linalg.solve(inverse[own[:, :, None], own[:, None]], weights)
        losses.update(zip(alike, (lost.sum((1, 2)) - size * noise).tolist(), strict=True))
    return losses


def _inverse_among(inverse: Tensor, kept: Tensor) -> Tensor:
    """From a symmetric matrix's `inverse`, that of its `kept` rows and columns: a Schur complement."""
    staying, leaving = inverse[kept], inverse[~kept]
    return staying[:, kept] - staying[:, ~kept] @ torch.linalg.solve(leaving[:, ~kept], leaving[:, kept])
