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
    prepared = (preparer(x) / preparer.gain).cpu().split(preparer.widths, dim=1)
    members = [clusters == cluster for cluster in range(n_clusters)]
    found = [Profile([], {}) for _ in members]
    for name, words, values, z in zip(preparer.names, preparer.words, x.cpu().numpy().T, prepared, strict=True):
        known = ~np.isnan(values)
        column = _column(name, words, values[known], z.numpy()[known, 0])
        for profile, inside in zip(found, members, strict=True):
            profile.typical[name] = None
            if inside[known].any():
                profile.typical[name] = column.typical(inside[known])
                trait = column.trait(inside[known])
                strength = trait.strength * known[inside].mean()  # a column of mostly gaps describes few rows
                if strength > WEAKEST:
                    profile.traits.append(trait._replace(strength=strength))
    return [Profile(sorted(traits, reverse=True)[:MOST_TRAITS], typical) for traits, typical in found]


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
    def __init__(self, name: str, values: np.ndarray, z: np.ndarray) -> None:
        self.name, self.values = name, values
        self.z = (z - z.mean()) / (z.std() or 1) if len(z) else z
        self.median = np.median(values) if len(values) else math.nan

    def typical(self, inside: np.ndarray) -> float:
        return float(np.median(self.values[inside]))

    def trait(self, inside: np.ndarray) -> Trait:
        shift = float(self.z[inside].mean())
        measure, own, overall = "median", self.typical(inside), self.median
        if (own - overall) * shift <= 0:  # as for an amount that is mostly 0
            measure, own, overall = "mean", self.values[inside].mean(), self.values.mean()
        evidence = "{} {}, against {} overall".format(measure, *amounts([own, overall]))
        return Trait(abs(shift), f"{'high' if shift > 0 else 'low'} {self.name}", evidence)


class _Categories:
    def __init__(self, name: str, codes: np.ndarray, values: Sequence[float | str]) -> None:
        self.name, self.codes, self.values = name, codes, values
        self.overall = self._shares(codes)

    def _shares(self, codes: np.ndarray) -> np.ndarray:
        return np.bincount(codes, minlength=len(self.values)) / max(len(codes), 1)

    def typical(self, inside: np.ndarray) -> float | str:
        return self.values[int(self._shares(self.codes[inside]).argmax())]

    def trait(self, inside: np.ndarray) -> Trait:
        """The word that the cluster has in excess, or else the one that it lacks."""
        shares = self._shares(self.codes[inside])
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


def _column(name: str, words: list[str] | None, values: np.ndarray, z: np.ndarray) -> _Amounts | _Categories:
    if words is not None:
        return _Categories(name, values.astype(int), [*words, OTHER])
    distinct, codes = np.unique(values, return_inverse=True)
    is_flag = len(distinct) == 2
    return _Categories(name, codes, distinct.tolist()) if is_flag else _Amounts(name, values, z)
