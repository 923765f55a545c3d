"""What sets each cluster's rows apart from the rest of the table, in the table's own units and words."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from torchml.tables.categories import OTHER
from torchml.tables.preparer import TablePreparer
from torchml.tables.wording import amount, amounts, percent

WEAKEST = 0.25  # standard deviations: a smaller difference is not worth a reader's time
NAMED = 0.5  # of the strongest trait's strength: weaker ones stay out of the name
NAME_TRAITS, MOST_TRAITS = 3, 6
MOST = 0.5  # of a cluster's rows must have a word for it to describe them
SELDOM = 0.2
AVERAGE = "close to the average"


class Trait(NamedTuple):
    strength: float  # how far the cluster's mean is from the table's, in the column's prepared units
    phrase: str  # "high spend"
    evidence: str  # "median 900, against 120 in all rows"

    def __str__(self) -> str:
        return f"{self.phrase} ({self.evidence})"


class Profile(NamedTuple):
    traits: list[Trait]  # the strongest first
    typical: dict[str, float | str | None]  # each column's median or commonest word


def profiles(preparer: TablePreparer, x: Tensor, clusters: np.ndarray, n_clusters: int) -> list[Profile]:
    """For each cluster, from rows as the preparer reads them and the cluster of each."""
    columns = np.ascontiguousarray(x.cpu().numpy().T)
    prepared = preparer.first_features(preparer(x) / preparer.gain).cpu().numpy().T
    is_flag = _have_two_values(columns)
    names = preparer.names
    described: list[_Amounts | _Category] = []
    numeric = []
    for position, (name, words) in enumerate(zip(names, preparer.words, strict=True)):
        if words is not None or is_flag[position]:
            described.append(_Category(name, words, columns[position]))
        else:
            numeric.append(position)
    described.append(_Amounts([names[position] for position in numeric], columns[numeric], prepared[numeric]))

    found = []
    for cluster in range(n_clusters):
        inside = clusters == cluster
        parts = [own.profile(inside) for own in described] if inside.any() else []
        traits = [trait for part in parts for trait in part.traits if trait.strength > WEAKEST]
        typical = dict.fromkeys(names) | {name: value for part in parts for name, value in part.typical.items()}
        found.append(Profile(sorted(traits, reverse=True)[:MOST_TRAITS], typical))
    return found


def cluster_names(found: Sequence[Profile]) -> list[str]:
    """The strongest traits of each, and more until the name fits no other cluster. Failing that, a number."""
    phrases = [[trait.phrase for trait in profile.traits] for profile in found]
    names = []
    for number, (traits, _) in enumerate(found):
        named = [trait.phrase for trait in traits[:NAME_TRAITS] if trait.strength > NAMED * traits[0].strength]
        for others in phrases:
            if set(named) <= set(others):
                named += [phrase for phrase in phrases[number] if phrase not in others][:1]
        names.append(", ".join(named) or AVERAGE)
    return [name if names.count(name) == 1 else f"{name} ({number})" for number, name in enumerate(names)]


class _Amounts:
    """All the columns of amounts at once, as (columns, rows). `z` is on the scale that the map sees."""

    def __init__(self, names: list[str], values: np.ndarray, z: np.ndarray) -> None:
        self.names, self.values = names, values
        self.medians = _medians(values)
        centred = z - _means(z)[:, None]
        deviations = np.sqrt(_means(centred**2))[:, None]
        self.z = np.nan_to_num(centred / np.where(deviations > 0, deviations, 1))

    def profile(self, inside: np.ndarray) -> Profile:
        values = self.values[:, inside]
        medians = _medians(values)
        shifts = self.z[:, inside].mean(1)  # a gap counts as 0, since a column of mostly gaps describes few rows
        strongest = np.argsort(np.abs(shifts), kind="stable")[-MOST_TRAITS:]
        traits = [self._trait(n, values[n], medians[n], shifts[n]) for n in strongest if shifts[n] != 0]
        typical = zip(self.names, medians.tolist(), strict=True)
        return Profile(traits, {name: median for name, median in typical if not math.isnan(median)})

    def _trait(self, column: int, values: np.ndarray, median: float, shift: float) -> Trait:
        measure, own, overall = "median", median, self.medians[column]
        if (own - overall) * shift <= 0:  # as for an amount that is mostly 0
            measure, own, overall = "mean", np.nanmean(values), np.nanmean(self.values[column])
        evidence = "{} {}, against {} overall".format(measure, *amounts([float(own), float(overall)]))
        return Trait(float(abs(shift)), f"{'high' if shift > 0 else 'low'} {self.names[column]}", evidence)


class _Category:
    """A column of positions in `words` or, without words, a flag of two numbers."""

    def __init__(self, name: str, words: list[str] | None, column: np.ndarray) -> None:
        self.name, self.known = name, ~np.isnan(column)
        self.values: Sequence[float | str]
        if words is None:
            distinct, self.codes = np.unique(column[self.known], return_inverse=True)
            self.values = distinct.tolist()
        else:
            self.values, self.codes = [*words, OTHER], column[self.known].astype(int)
        self.overall = self._shares(self.codes)

    def _shares(self, codes: np.ndarray) -> np.ndarray:
        return np.bincount(codes, minlength=len(self.values)) / max(len(codes), 1)

    def profile(self, inside: np.ndarray) -> Profile:
        codes = self.codes[inside[self.known]]
        if len(codes) == 0:
            return Profile([], {})
        shares = self._shares(codes)
        trait = self._trait(shares)
        strength = trait.strength * len(codes) / np.count_nonzero(inside)  # less by its share of gaps
        return Profile([trait._replace(strength=float(strength))], {self.name: self.values[int(shares.argmax())]})

    def _trait(self, shares: np.ndarray) -> Trait:
        """The word that the cluster has in excess, or else the one that it lacks."""
        excess = shares - self.overall
        code, lacking = int(excess.argmax()), int(excess.argmin())
        if shares[code] >= MOST:
            verb, strength = "is", math.sqrt(2) * np.linalg.norm(excess)  # for a flag, about standard deviations
        elif excess[code] >= -excess[lacking] / 2:
            verb, strength = "is often", math.sqrt(2) * excess[code]
        else:  # what rows are not says less than what they are
            code, strength = lacking, -excess[lacking]
            verb = "is seldom" if shares[code] < SELDOM else "is less often"
        value = self.values[code]
        word = value if isinstance(value, str) else amount(value)
        evidence = f"{percent(shares[code])} of its rows, against {percent(self.overall[code])} overall"
        return Trait(float(strength), f"{self.name} {verb} {word}", evidence)


def _have_two_values(columns: np.ndarray) -> np.ndarray:
    low, high = np.fmin.reduce(columns, axis=1), np.fmax.reduce(columns, axis=1)
    is_between = (columns > low[:, None]) & (columns < high[:, None])
    return (low < high) & ~is_between.any(1)


def _means(columns: np.ndarray) -> np.ndarray:
    """Of the known values of each column, and 0 if there are none."""
    return np.nansum(columns, axis=1) / (~np.isnan(columns)).sum(1).clip(min=1)


def _medians(columns: np.ndarray) -> np.ndarray:
    """As `np.nanmedian`, which goes through long columns one by one, and warns of those that are all gaps."""
    n_known = (~np.isnan(columns)).sum(1, keepdims=True)
    middle = np.hstack([(n_known - 1) // 2, n_known // 2])
    return np.take_along_axis(np.sort(columns), middle, axis=1).mean(1)
