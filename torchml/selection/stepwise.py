"""Choosing columns by what each adds to the others.

The target Y, a number or the indicators of the classes, is fitted by least squares as a sum of terms
f_j(x_j) and f_jk(x_j, x_k). The term that explains most of what is left joins, as long as that is more than
chance and not negligible. Then columns leave that later ones have made needless.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from torchml.selection.curves import Curves, orthonormal
from torchml.selection.screening import Term, promising_columns, promising_pairs

FALSE_ALARM = 0.01  # the chance that a column of pure noise joins in one search
NEGLIGIBLE = 0.01  # of the variance explained or left, whichever is less: with many rows even a trace is significant
ROUNDING = 1e-4  # of the target's variance: a gain that is negligible even in a perfect fit
COPY = 0.9  # a column repeats another that explains this much of it...
GAIN_OF_A_COPY = 0.1  # ...and must then add this much of the variance explained, as a cost may beside a price
SHORTLIST, LONGLIST = 8, 40  # candidates that are tried exactly at each step, and before giving up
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
        vectors = torch.cat(columns, dim=1).nan_to_num(0).float()
        self.vectors = vectors - vectors.mean(0)
        self.widths = [column.shape[1] for column in columns]
        target = target.double() - target.double().mean(0)
        self.target = target / target.norm()
        self.left = self.target
        self.basis = target.new_zeros(len(target), 0)
        self.terms: list[Term] = []
        self.partners: dict[int, int] = {}  # of the columns that joined in a pair, having been of no use alone
        self._overlaps: dict[int, Tensor] = {}

    @property
    def chosen(self) -> list[int]:
        return list(dict.fromkeys(column for term in self.terms for column in term.columns))

    def grow(self) -> None:
        """Add terms until none is worth it. Pairs are searched only when single columns have run out."""
        n_columns = len(self.curves)
        n_pairs = n_columns * (n_columns - 1) // 2
        while self.basis.shape[1] < min(len(self.target) // 2, MOST_FUNCTIONS) and self._unexplained > ROUNDING:
            singles = [term for term in promising_columns(self.curves, self.left) if term not in self.terms]
            best = (
                self._best(singles[:SHORTLIST], n_columns)
                or self._best(singles[SHORTLIST:LONGLIST], n_columns)
                or self._best(promising_pairs(self.curves, self.left, PAIRS, self._settled()), n_pairs)
            )
            if best is None:
                return
            self._add(best)

    def prune(self, at_most: int | None = None) -> dict[int, float]:
        """Drop the needless columns, and the least useful beyond `at_most`. What each of the rest adds, best first."""
        while self.terms:
            losses = self._losses()
            least = min(losses, key=losses.__getitem__)
            too_many = at_most is not None and len(losses) > at_most
            if not too_many and (losses[least] > self._negligible or len(losses) == 1):
                return dict(sorted(losses.items(), key=lambda item: -item[1]))
            self._drop(least)
        return {}

    def overlaps(self, column: int) -> Tensor:
        """The share of each column's variance that this one explains."""
        if column not in self._overlaps:
            explained = (self.curves.first(column).float().T @ self.vectors).square().sum(0)
            parts = torch.stack([explained, self.vectors.square().sum(0)]).cpu().split(self.widths, dim=1)
            explained, total = torch.stack([part.sum(1) for part in parts], dim=1)
            self._overlaps[column] = (explained / total).nan_to_num(0)
        return self._overlaps[column]

    def _add(self, trial: Trial) -> None:
        if len(trial.term.columns) == 2:
            a, b = trial.term.columns
            self.partners |= {one: other for one, other in [(a, b), (b, a)] if one not in self.chosen}
        self.terms.append(trial.term)
        self.basis = torch.cat([self.basis, trial.directions], dim=1)
        self.left = self.left - trial.directions @ (trial.directions.T @ self.left)

    def _settled(self) -> list[int]:
        """The columns among which no more pairs are sought."""
        n_pairs = sum(len(term.columns) == 2 for term in self.terms)
        return self.chosen if n_pairs >= MOST_PAIRS else []

    @property
    def _unexplained(self) -> float:
        return self.left.square().sum().item()

    @property
    def _negligible(self) -> float:
        return max(NEGLIGIBLE * min(self._unexplained, 1 - self._unexplained), ROUNDING)

    def _best(self, terms: list[Term], n_searched: int) -> Trial | None:
        """The best of those that are worth adding. Of two about as good, the one that brings fewer new columns."""
        trials = [self._try(term) for term in terms]
        level = FALSE_ALARM / max(2 * n_searched, 1)  # each candidate is tried straight and curved
        worthy = [trial for trial in trials if trial.chance < level and trial.gain > self._needed(trial.term)]
        return max(worthy, key=lambda trial: trial.gain - self._needed(trial.term), default=None)

    def _needed(self, term: Term) -> float:
        chosen = self.chosen
        new = [column for column in term.columns if column not in chosen]
        if new and any(self.overlaps(column)[new].max() > COPY for column in chosen):
            return max(GAIN_OF_A_COPY * (1 - self._unexplained), self._negligible)
        return max(len(new), 1) * self._negligible

    def _try(self, term: Term) -> Trial:
        """A score test: under noise, the explained squares are about a multiple of a chi-squared variable."""
        directions = orthonormal(term.functions(self.curves), self.basis)
        n_rows, n_added = directions.shape
        if n_added == 0:
            return Trial(term, directions, 0, 1)
        explained = (directions.T @ self.left).square().sum()
        squares = self.left.square().sum(1)
        # Where the term's own rows are noisier than the rest, as in a rare category, theirs is the noise to beat.
        noise = torch.maximum(n_added * squares.mean(), directions.square().sum(1) @ squares)
        noise = noise * n_rows / (n_rows - self.basis.shape[1] - 1)
        covariance = self.left.T @ self.left
        freedom = n_added * covariance.trace().square() / covariance.square().sum()
        chance = torch.special.gammaincc(freedom / 2, freedom * explained / noise / 2)
        return Trial(term, directions, *torch.stack([explained - noise, chance]).tolist())

    def _drop(self, column: int) -> None:
        """A pair's other column keeps the effect that it has alone."""
        remains = (term.without(column) for term in self.terms)
        self.terms = list(dict.fromkeys(term for term in remains if term.columns))

    def _losses(self) -> dict[int, float]:
        """How much more is left unexplained without each column, beyond what as many functions of noise explain."""
        parts: dict[tuple[int, ...], Tensor] = {}  # each function once, under the columns that it needs
        for term in sorted(self.terms, key=lambda term: term.curved):
            parts |= term.parts(self.curves)
        design = torch.cat(list(parts.values()), dim=1)
        design -= design.mean(0)
        needs = [columns for columns, part in parts.items() for _ in range(part.shape[1])]
        gram = design.T @ design
        inverse = torch.linalg.inv(gram + RIDGE * torch.eye(len(gram), device=gram.device))
        coefficients = inverse @ (design.T @ self.target)
        noise = self._unexplained / (len(design) - self.basis.shape[1] - 1)
        losses = []
        for column in self.chosen:
            own = [place for place, columns in enumerate(needs) if column in columns]
            loss = coefficients[own] * torch.linalg.solve(inverse[own][:, own], coefficients[own])
            losses.append(loss.sum() - len(own) * noise)
        return dict(zip(self.chosen, torch.stack(losses).tolist(), strict=True))
