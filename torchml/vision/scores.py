"""How well clusters of pictures agree with known classes."""

from typing import Any

from sklearn.metrics import normalized_mutual_info_score

from torchml.scores import Matching


def agreement(classes: Any, clusters: Any) -> dict[str, float]:
    """Accuracy and the paper's four rates after matching clusters to classes one to one, and NMI.

    Each rate is a mean over the classes, with one class as the positives and the rest as the negatives.

    >>> agreement(["a", "a", "b", "b"], [1, 1, 0, 1])["fpr"]
    0.25
    """
    matching = Matching.of(classes, clusters)
    tpr, fpr = float(matching.recall.mean()), float(matching.false_positive_rate.mean())
    nmi = float(normalized_mutual_info_score(classes, clusters))
    return {"accuracy": matching.accuracy, "nmi": nmi, "tpr": tpr, "fnr": 1 - tpr, "fpr": fpr, "tnr": 1 - fpr}
