"""Choosing columns by mutual information, by PCA loadings, or by a list."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from torchml.checks import count, one_of
from torchml.data import Data
from torchml.errors import InputError
from torchml.ica.whitening import Whitening
from torchml.learned import empty
from torchml.learner import Figure, Learner, State, Steps, View
from torchml.selection.classes import number_classes

SAMPLE = 20_000  # rows from which quantiles and ranges are taken
FALSE_ALARM = 0.01  # the chance that any feature of pure noise is chosen
NEGLIGIBLE = 0.05  # of the best score: with many rows, even a trace is significant
VARIANCE, LOADING = 0.7, 0.4  # the paper's PCA rule


class FeatureSelector(Learner):
    """Picks columns: `m(x)` is `x[..., m.selected]`. Cells may be NaN.

    Args:
        rule: "score" keeps the features whose mutual information with the labels is more than chance.
            "pca" keeps those that load on the main principal components, and needs no labels.
        n_selected: Keep this many of the best instead.
        chosen: Keep these instead: positions, or the names of a DataFrame's columns.

    After fitting, `scores` has each feature's information in bits, or its largest loading, and
    `selected` has the positions of those kept, best first.
    """

    takes_gaps = True
    takes_labels = True
    needs_labels = True

    def __init__(
        self, rule: str = "score", n_selected: int | None = None, chosen: Sequence[int | str] | None = None
    ) -> None:
        super().__init__()
        self.rule = one_of("rule", rule, ("score", "pca"))
        self.n_selected = count("n_selected", n_selected)
        self.chosen = None if chosen is None else list(chosen)
        if chosen is not None and (n_selected or not self.chosen):
            raise InputError("give either n_selected or a list of at least one chosen feature")
        self.scores = empty()
        self.selected = empty(torch.int64)

    @property
    def n_features(self) -> int:
        return len(self.scores)

    def forward(self, x: Tensor) -> Tensor:
        self.check(x)
        return x.index_select(-1, self.selected)

    def steps(self, data: Data, state: State) -> Steps:
        if state:
            return
        if (self.n_selected or 0) > data.n_features:
            raise InputError(f"cannot keep {self.n_selected} features: the data has {data.n_features}")
        if self.chosen and data.labels is None:
            scores = passed = torch.zeros(data.n_features)
        elif self.rule == "pca":
            scores = largest_loadings(*_principal_axes(data))
            passed = scores > LOADING
        else:
            scores, chance = mutual_information(data)
            passed = (chance < FALSE_ALARM / len(scores)) & (scores > NEGLIGIBLE * scores.max())
        order = scores.argsort(descending=True, stable=True)
        if self.chosen:
            selected = torch.tensor(list(dict.fromkeys(_position(one, data) for one in self.chosen)))
        elif self.n_selected or not passed.any():
            selected = order[: self.n_selected or 1]
        else:
            selected = order[passed[order]]
        self.keep(scores=scores, selected=selected)
        state["scored"] = True
        yield {"selected": len(selected)}

    def views(self, data: Data) -> dict[str, View]:
        if data.labels is None or len(set(data.labels.tolist())) < 2:
            return {}
        rows = data.draw(SAMPLE)
        drawn = {"x": data[rows].cpu(), "labels": data.labels[rows.numpy()], "names": self.columns or None}
        marked = {"scores": self.scores, "selected": self.selected}
        return {"circle segments": Figure("selection.circle_segments", drawn | marked)}


def _position(feature: int | str, data: Data) -> int:
    if feature in data.columns:
        return list(data.columns).index(str(feature))
    if feature not in range(data.n_features):
        raise InputError(f"there is no feature {feature!r}: give a name, or 0 to {data.n_features - 1}")
    return int(feature)


def quantiles(x: Tensor, sample: Tensor) -> Tensor:
    """Where each value of `x` stands in its column of `sample`, from 0 to 1. Equal values share a place."""
    known = sample.T.nan_to_num(math.inf).sort().values.contiguous()
    values = x.T.contiguous()
    ranks = torch.searchsorted(known, values) + torch.searchsorted(known, values, right=True)
    return (ranks.T / (2 * known.isfinite().sum(1).clamp(min=1))).masked_fill(x.isnan(), math.nan)


def mutual_information(data: Data) -> tuple[Tensor, Tensor]:
    """Each feature's I = sum p(bin, class) log2(p(bin, class) / p(bin) p(class)), over bins of equal counts.

    Under independence 2 N ln(2) I is chi-squared. That gives the bias, which is subtracted, and the
    second result: the probability of so much information by chance.
    """
    names, classes = number_classes(data.labels)
    n_bins = min(max(round(1.2 * (len(data) / len(names)) ** (1 / 3)), 2), 32)
    sample = data[data.draw(SAMPLE)]
    counts = torch.zeros(data.n_features, n_bins * len(names), dtype=torch.float64, device=data.device)
    for rows in data.slices(at_least=SAMPLE):
        places = quantiles(data[rows], sample).T
        bins = (places.nan_to_num() * n_bins).long().clamp(max=n_bins - 1)
        counts.scatter_add_(1, bins * len(names) + classes[rows].to(data.device), places.isfinite().double())
    joint = data.processes.total(counts)[0].unflatten(1, (n_bins, len(names)))
    by_bin, by_class, n = joint.sum(2), joint.sum(1), joint.sum((1, 2)).clamp(min=1)
    independent = by_bin[:, :, None] * by_class[:, None, :] / n[:, None, None]
    g = 2 * torch.xlogy(joint, joint / independent.clamp(min=1e-300)).sum((1, 2)).clamp(min=0)
    freedom = ((by_bin.count_nonzero(1) - 1) * (by_class.count_nonzero(1) - 1)).clamp(min=1).double()
    return (g - freedom).clamp(min=0) / (2 * math.log(2) * n), torch.special.gammaincc(freedom / 2, g / 2)


def largest_loadings(axes: Tensor, explained: Tensor) -> Tensor:
    """Each feature's largest loading in size, on the first `axes` (rows) that explain 70% of the variance."""
    return axes[: int((explained.cumsum(0) < VARIANCE).sum()) + 1].abs().amax(0)


def _principal_axes(data: Data) -> tuple[Tensor, Tensor]:
    """PCA of the features scaled to [0, 1], as in the paper, with gaps at the median."""
    sample = data[data.draw(SAMPLE)]
    middle = sample.nanmedian(0).values.nan_to_num()
    sample = torch.where(sample.isnan(), middle, sample)
    span = sample.amax(0) - sample.amin(0)
    scaled = data.map(lambda x: ((x - middle) / span.where(span > 0, 1)).nan_to_num())
    enough = math.ceil(VARIANCE * (len(data) - 1)) if data.n_features > len(data) > 1 else None
    pca = Whitening(enough).fit_to(scaled)
    return pca.axes, pca.explained
