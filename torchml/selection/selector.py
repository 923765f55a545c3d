"""Choosing columns by what they add to each other, by mutual information, by PCA loadings, or by a list."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torchml.checks import count, one_of
from torchml.data import Data
from torchml.errors import InputError
from torchml.learned import empty
from torchml.learner import Figure, Learner, State, Steps, View
from torchml.selection import format1
from torchml.selection.classes import TARGETS, Target, balanced_rows
from torchml.selection.information import SAMPLE, mutual_information
from torchml.selection.loadings import LOADING, column_loadings
from torchml.selection.stepwise import COPY, FALSE_ALARM, Stepwise
from torchml.tables.preparer import TablePreparer

RULES = ("joint", "score", "pca")
TRACE = 0.05  # of the best score: with many rows, even less is significant
JOINT_ROWS = 20_000  # enough to tell a gain of a thousandth from chance
JOINT_VALUES = 2**22  # a wide table has fewer rows...
FEWEST_JOINT_ROWS = 2000  # ...down to this many
NONE = -1  # in `repeats` and `partners`


class FeatureSelector(Learner):
    """Finds the columns that predict the `labels` given to `fit`. Then `m(x)` is `x[..., m.selected]`.

    Cells may be NaN, and a DataFrame's columns may be categories.

    Args:
        rule: "joint" keeps the features that add to what the others tell of the labels, alone or in a pair.
            "score" keeps all whose own mutual information with the labels is more than chance.
            "pca" keeps those that load on the main principal components, and needs no labels.
        n_selected: Keep this many of the best instead.
        chosen: Keep these instead: positions, or the names of a DataFrame's columns.
        target: Whether the labels are "classes" or a "number". By default, numbers with many values are a number.

    Attributes:
        selected: The positions of the kept features, best first. Under the joint rule, each is the best addition to
            those before it.
        scores: Each feature's own information in bits, or its largest loading under the "pca" rule.
        gains: Under the joint rule, the share of the labels' variance that is lost without each feature.
        repeats: Under the joint rule, the selected feature that each is nearly a copy of, or -1.
        partners: Under the joint rule, the feature without which each would not have been kept, or -1.
    """

    takes_gaps = True
    takes_labels = True
    needs_labels = True

    def __init__(
        self,
        rule: str = "joint",
        n_selected: int | None = None,
        chosen: Sequence[int | str] | None = None,
        target: str = "auto",
    ) -> None:
        super().__init__()
        self.rule = one_of("rule", rule, RULES)
        self.n_selected = count("n_selected", n_selected)
        self.chosen = None if chosen is None else list(chosen)
        self.target = one_of("target", target, TARGETS)
        if chosen is not None and (n_selected or not self.chosen):
            raise InputError("give either n_selected or a list of at least one chosen feature")
        self.preparer = TablePreparer()
        self.scores = empty()
        self.selected = empty(torch.long)
        self.selected_categories = empty(torch.long)
        self.gains = empty()
        self.repeats = empty(torch.long)
        self.partners = empty(torch.long)

    @property
    def n_features(self) -> int:
        return len(self.scores)

    @property
    def names(self) -> list[str]:
        """The names of the selected columns: `frame[selector.names]` is the reduced table."""
        self.check()
        names = self.preparer.names
        return [names[position] for position in self.selected.tolist()]

    def migrate(self, tensors: dict[str, Tensor]) -> None:
        format1.add_preparer(tensors)

    def read(self, inputs: Any) -> Data:
        return self.preparer.read(inputs)

    def forward(self, x: Tensor) -> Tensor:
        """The selected columns of `x`, best first."""
        self.check(x)
        if len(self.selected_categories):
            raise InputError("some selected columns are categories, which are not numbers: take frame[selector.names]")
        return x.index_select(-1, self.selected)

    def steps(self, data: Data, state: State) -> Steps:
        if state:
            return
        if (self.n_selected or 0) > data.n_features:
            raise InputError(f"cannot keep {self.n_selected} features: the data has {data.n_features}")
        self.preparer.reset()
        self.preparer.fit_to(data)
        selected = self._chosen(data) if self.chosen else self._by_rule(data)
        words = self.preparer.words
        categories = [position for position in selected if words[position] is not None]
        self.keep(selected=torch.tensor(selected), selected_categories=torch.tensor(categories))
        state["scored"] = True
        yield {"selected": len(selected), "share_done": 1.0}

    def _chosen(self, data: Data) -> list[int]:
        scores = torch.zeros(data.n_features) if data.labels is None else self._scores(data)[0]
        self.keep(scores=scores)
        return list(dict.fromkeys(_position(feature, data) for feature in self.chosen or []))

    def _by_rule(self, data: Data) -> list[int]:
        scores, passed = self._scores(data)
        self.keep(scores=scores)
        order = scores.argsort(descending=True, stable=True)
        if self.rule == "joint":
            worthy = self._jointly(data)
            order = order[(self.repeats[order] != NONE).byte().argsort(stable=True)]  # copies come last
        else:
            worthy = order[passed[order]].tolist()
        ranked = list(dict.fromkeys(worthy + order.tolist()))
        return ranked[: self.n_selected or max(len(worthy), 1)]

    def _scores(self, data: Data) -> tuple[Tensor, Tensor]:
        """Each column's score when taken alone, and whether that is enough."""
        if self.rule == "pca":
            loadings = column_loadings(data, self.preparer)
            return loadings, loadings > LOADING
        bits, chance = mutual_information(data, self.preparer.words, Target.of(data.labels, self.target))
        return bits, (chance < FALSE_ALARM / len(bits)) & (bits > TRACE * bits.max())

    def _jointly(self, data: Data) -> list[int]:
        search = self._search(data)
        search.grow()
        gains = search.prune(self.n_selected)
        everything = range(data.n_features)
        partners = {one: other for one, other in search.partners.items() if one in gains and other in gains}
        self.keep(gains=torch.tensor([max(gains.get(column, 0), 0) for column in everything]))
        self.keep(partners=torch.tensor([partners.get(column, NONE) for column in everything]))
        repeats = torch.full((data.n_features,), NONE)
        if gains:
            selected = torch.tensor(list(gains))
            overlap, closest = torch.stack([search.overlaps(column) for column in gains]).max(0)
            repeats = selected[closest].where(overlap > COPY, NONE).index_fill(0, selected, NONE)
        self.keep(repeats=repeats)
        return list(gains)

    def _search(self, data: Data) -> Stepwise:
        target = Target.of(data.labels, self.target)
        n_rows = min(max(JOINT_VALUES // data.n_features, FEWEST_JOINT_ROWS), JOINT_ROWS)
        rows = balanced_rows(target.numbers, n_rows, data.generator())
        if target.values is None:
            wanted = torch.nn.functional.one_hot(target.numbers[rows])
        else:
            amounts = target.values[rows, None]
            wanted = TablePreparer().fit_to(Data.of(amounts))(amounts)
        columns = self.preparer(data[rows]).split(self.preparer.widths, dim=1)
        return Stepwise(list(columns), [own is not None for own in self.preparer.words], wanted.to(data.device))

    def measures(self, data: Data) -> dict[str, float]:
        if data.labels is None:
            return {}
        bits, _ = mutual_information(data, self.preparer.words, Target.of(data.labels, self.target))
        return {"bits_per_selected_feature": bits[self.selected].mean().item()}

    def views(self, data: Data) -> dict[str, View]:
        if data.labels is None or len(set(data.labels.tolist())) < 2:
            return {}
        return {"circle segments": Figure("selection.circle_segments", self.circle_segments(data))}

    def circle_segments(self, data: Data) -> dict[str, Any]:
        """The arguments of `plots.selection.circle_segments`, for rows that have labels."""
        target, rows = Target.of(data.labels, self.target), data.draw(SAMPLE)
        return {
            "x": data[rows].cpu(),
            "labels": target.numbers[rows],
            "scores": self.scores,
            "selected": self.selected,
            "names": self.columns or None,
            "class_names": target.classes,
            "categories": [column for column, own in enumerate(self.preparer.words) if own is not None],
        }


def _position(feature: int | str, data: Data) -> int:
    if feature in data.columns:
        return list(data.columns).index(str(feature))
    if feature not in range(data.n_features):
        raise InputError(f"there is no feature {feature!r}: give a name, or 0 to {data.n_features - 1}")
    return int(feature)
