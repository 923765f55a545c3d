"""Comparing groups that were found with classes that are known."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix


@dataclass(frozen=True)
class Matching:
    """Groups matched to classes one to one, so that the most rows agree.

    `confusion[i, j]` counts the rows of class `i` in the group that was matched to class `j`. Rows in other
    groups, or in group -1 (unassigned), are wrong: they count in `sizes` alone.

    >>> Matching.of(["a", "a", "b", "b"], [1, 1, 0, -1]).accuracy
    0.75
    """

    confusion: np.ndarray
    sizes: np.ndarray
    classes: list[Any]
    groups: list[int | None]  # for each class

    @classmethod
    def of(cls, labels: Any, groups: Any) -> "Matching":
        classes, truth = np.unique(np.asarray(labels), return_inverse=True)
        groups = np.asarray(groups)
        assigned = groups >= 0
        counts = np.zeros((len(classes), groups.max(initial=0) + 1), dtype=np.int64)
        np.add.at(counts, (truth[assigned], groups[assigned]), 1)
        rows, columns = linear_sum_assignment(counts, maximize=True)
        confusion = np.zeros((len(classes), len(classes)), dtype=np.int64)
        confusion[:, rows] = counts[:, columns]
        matched = dict(zip(rows.tolist(), columns.tolist(), strict=True))
        return cls(confusion, np.bincount(truth), classes.tolist(), [matched.get(i) for i in range(len(classes))])

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.sizes.sum())

    @property
    def precision(self) -> np.ndarray:
        return self.confusion.diagonal() / np.maximum(self.confusion.sum(0), 1)

    @property
    def recall(self) -> np.ndarray:
        return self.confusion.diagonal() / self.sizes

    @property
    def f1(self) -> np.ndarray:
        """For each class; their mean is macro-F1."""
        return 2 * self.confusion.diagonal() / (self.confusion.sum(0) + self.sizes)

    @property
    def false_positive_rate(self) -> np.ndarray:
        return (self.confusion.sum(0) - self.confusion.diagonal()) / np.maximum(self.sizes.sum() - self.sizes, 1)


def cluster_scores(labels: Any, groups: Any) -> dict[str, float]:
    """The usual measures. Purity is the accuracy of guessing each group's commonest class.

    >>> scores = cluster_scores(["a", "a", "a", "b"], [0, 0, 1, 2])
    >>> scores["accuracy"], scores["purity"], scores["majority_baseline"]
    (0.75, 1.0, 0.75)
    """
    counts = contingency_matrix(labels, groups)
    return {
        "accuracy": Matching.of(labels, groups).accuracy,
        "adjusted_rand_index": float(adjusted_rand_score(labels, groups)),
        "nmi": float(normalized_mutual_info_score(labels, groups)),
        "purity": float(counts.max(0).sum() / counts.sum()),
        "majority_baseline": float(counts.sum(1).max() / counts.sum()),
    }
