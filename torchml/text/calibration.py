"""Scores that can be read as the probability of being right, although no labels say what is right.

A classifier that was fitted to its own answers is sure of nearly all of them. Accuracy goes with something else: how
far the documents' leads over their runners-up stand above 0, in their own standard deviations.
"""

import torch
from torch import Tensor

from torchml.text.documents import Documents, Linear
from torchml.text.mixture import Mixture, softmax, winners

# A logistic curve from that ratio to the accuracy above chance. docs/benchmarks.md says where it was fitted.
MIDPOINT, SLOPE = 1.22, 3.4
SPARED_BY_NAMES = 0.5  # of the errors: many come from drawing other lines than the user would
FACTORS = torch.logspace(-2.5, 0.5, 61, device="cpu")  # that are tried, each 12% above the last
SAMPLE = 500  # documents, on which they are tried


def calibrated(documents: Documents, linear: Linear, n_named: int | None = None) -> Linear:
    """The classifier, softened until its mean score is the accuracy that is to be expected.

    If the first `n_named` topics are the user's own categories, only their documents count.
    """
    scores = linear(documents)
    members = winners(scores)
    counted = members[:, :n_named].any(1)
    if counted.sum() < 2:
        return linear
    accuracy = _expected_accuracy(_leads(documents, members)[counted], n_named or members.shape[1])
    if n_named:
        accuracy = accuracy.lerp(torch.ones_like(accuracy), SPARED_BY_NAMES)

    sample = scores[counted][:: max(len(scores) // SAMPLE, 1)]
    factors = FACTORS.to(scores)
    probabilities = softmax((factors[:, None, None] * sample).flatten(0, 1))
    mean_scores = probabilities.amax(1).view(len(factors), -1).mean(1)
    return linear.times(factors[(mean_scores - accuracy).abs().argmin()])


def _leads(documents: Documents, members: Tensor) -> Tensor:
    """Of each document's own topic, with the document left out of it. One that would move has a lead below 0."""
    scores = Mixture(documents, members).scores(members)
    own = (scores * members).sum(1)
    return own - scores.masked_fill(members > 0, -torch.inf).amax(1)


def _expected_accuracy(leads: Tensor, size: int) -> Tensor:
    ratio = leads.mean() / leads.std().clamp(min=1e-6)
    chance = 1 / size
    return chance + (1 - chance) * torch.sigmoid(SLOPE * (ratio - MIDPOINT))
