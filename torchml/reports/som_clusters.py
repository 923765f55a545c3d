"""A map's clusters as a table and in words, and how they relate to a column that the map did not learn from."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from torchml.reports.som_rows import Placed
from torchml.tables.categories import is_amount
from torchml.tables.profiles import profiles
from torchml.tables.wording import amount, counted, percent

MOST_RATES = 30  # columns of class rates, for the commonest classes


class Clusters:
    """`labels` are classes or amounts for the rows, in which None, NaN and "" are unknown."""

    def __init__(self, placed: Placed, labels: Any = None, label_name: str = "label") -> None:
        self.placed, self.label_name = placed, label_name
        self.names = placed.model.cluster_names
        self.sizes = np.bincount(placed.unit_clusters, placed.hits, len(self.names)).astype(np.int64)
        self.shares = self.sizes / max(self.sizes.sum(), 1)
        rows = placed.sample
        clusters = placed.clusters(rows.numpy())
        self.profiles = profiles(placed.model.preparer, placed.data[rows].to(placed.model.device), clusters, len(self))
        self.labelled = None if labels is None else self._labelled(np.asarray(labels))
        self.is_amount = self.labelled is not None and is_amount(self.labelled["label"])

    def __len__(self) -> int:
        return len(self.names)

    def _labelled(self, labels: np.ndarray) -> pd.DataFrame | None:
        rows = pd.DataFrame({"label": labels, "unit": self.placed.records["unit"], "cluster": self.placed.clusters()})
        rows = rows[rows["label"].notna() & (rows["label"] != "") & (rows["unit"] >= 0)]
        return rows if len(rows) else None

    def by(self, group: str, n_groups: int) -> pd.DataFrame:
        """For each "cluster" or "unit", the mean label or the rate of each class, from the commonest."""
        if self.labelled is None:
            return pd.DataFrame(index=range(n_groups))
        if self.is_amount:
            found = self.labelled.groupby(group)[["label"]].mean()
        else:
            common = self.labelled["label"].value_counts().index[:MOST_RATES]
            found = self.labelled.groupby(group)["label"].value_counts(normalize=True)
            found = found[found.index.isin(common, level="label")].unstack(fill_value=0.0)[common]
        return found.reindex(range(n_groups))

    @cached_property
    def rates(self) -> pd.DataFrame:
        return self.by("cluster", len(self))

    def table(self) -> pd.DataFrame:
        about = {
            "cluster": range(len(self)),
            "name": self.names,
            "size": self.sizes,
            "share": self.shares.round(4),
            "sets_it_apart": ["; ".join(map(str, profile.traits)) for profile in self.profiles],
        }
        rates = self.rates.set_axis([f"mean_{self.label_name}"], axis=1) if self.is_amount else self.rates.round(4)
        typical = pd.DataFrame([profile.typical for profile in self.profiles]).add_prefix("typical_")
        return pd.concat([pd.DataFrame(about), rates if self.is_amount else rates.add_prefix("rate_"), typical], axis=1)

    def outcome(self, cluster: int) -> str:
        """What the label is in a cluster, beside what it is in all rows."""
        if self.labelled is None or self.rates.loc[cluster].isna().all():
            return ""
        labels, own = self.labelled["label"], self.rates.loc[cluster]
        if self.is_amount:
            return f"{self.label_name} is {amount(own.iloc[0])} on average, against {amount(labels.mean())} overall"
        shown = own.index[-1] if len(own) == 2 else own.idxmax()  # of two classes, people ask about the rarer
        overall = (labels == shown).mean()
        return f"{self.label_name} is {shown} for {percent(own[shown])} of its rows, against {percent(overall)} overall"

    @cached_property
    def scores(self) -> dict[str, float]:
        if self.labelled is None:
            return {}
        labels, clusters = self.labelled["label"], self.labelled["cluster"]
        if self.is_amount:
            return {"variance_explained": float(labels.groupby(clusters).transform("mean").var() / labels.var())}
        from torchml.scores import cluster_scores  # here, as scikit-learn takes a second to import

        return cluster_scores(labels.factorize()[0], clusters)

    def findings(self) -> list[str]:
        found = []
        for cluster, name in enumerate(self.names):
            size = f"{counted(self.sizes[cluster], 'row')} ({percent(self.shares[cluster])})"
            is_named = name != f"cluster {cluster}"
            found.append(f"  Cluster {cluster}, {size}" + (f": {name}" if is_named else ""))
        if self.labelled is not None:
            found.append(f"The column {self.label_name} was not used to find the clusters. {self._verdict()}")
        return found

    def _verdict(self) -> str:
        if self.is_amount:
            return f"They account for {percent(self.scores['variance_explained'])} of its variance."
        guess = (
            f"Guessing it from the cluster alone is right for {percent(self.scores['purity'])} of the rows, against "
            f"{percent(self.scores['majority_baseline'])} for always guessing {self.rates.columns[0]}."
        )
        if self.rates.shape[1] != 2:
            return guess
        rarer = self.rates.iloc[:, 1]
        ends = [f"{percent(rarer[cluster])} in cluster {cluster}" for cluster in (rarer.idxmin(), rarer.idxmax())]
        return f"The share of {rarer.name} runs from {ends[0]} to {ends[1]}. {guess}"
