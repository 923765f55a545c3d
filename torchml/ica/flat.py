"""Finding flat sources that are still mixed with each other, before a likelihood solver takes them for noise.

A mixture of dozens of flat (sub-Gaussian) sources is nearly Gaussian. The extended densities then fit chance peaks in
it, and stay in that minimum. FastICA chooses no densities, and does not.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from torchml.data import Data
from torchml.ica.dense import Stage
from torchml.ica.fastica import START_TOL, FastICA, fixed_point_steps
from torchml.ica.orthogonal import decorrelate
from torchml.ica.passes import means
from torchml.learner import State, Steps

NEARLY_GAUSSIAN = 0.6  # excess kurtosis, either way: half of a uniform source's
FEWEST_MIXED = 4  # signals: fewer are too far from Gaussian to be taken for noise
STANDARD_ERRORS = 5  # by which the energies must anticorrelate
MOST_ITERATIONS = 100  # enough to separate a hundred uniform sources


def flat_stage(white: Data) -> Stage:
    """The last stage of a warm-up. On most data it finds nothing to do, and takes no step."""
    return Stage(_separate, len(white), FastICA.error_name, START_TOL, MOST_ITERATIONS)


def _separate(white: Data, state: State, tol: float) -> Steps:
    """FastICA, after the mixed signals have been turned at random, away from their chance peaks."""
    if not state["solver"]:
        mixed = _mixed_signals(white, state["weights"])
        if not len(mixed):
            return
        weights = decorrelate(state["weights"])
        noise = torch.randn(len(mixed), len(mixed), generator=white.generator(len(mixed)), dtype=torch.float64)
        weights[mixed] = torch.linalg.qr(noise.to(white.device)).Q @ weights[mixed]
        state["weights"] = weights
    yield from fixed_point_steps(white, state)


def _mixed_signals(white: Data, weights: Tensor) -> Tensor:
    """The positions of the nearly Gaussian signals if flat sources are mixed in them, and otherwise none.

    No rotation changes sum_ij E[y_i^2 y_j^2]. So the negative kurtosis that mixing takes from the signals
    themselves shows between them, as E[y_i^2 y_j^2] < 1.
    """
    (fourth,) = means(white, normalize(weights, dim=1), lambda y, _: [y.square_().square_().sum(1)])
    candidates = ((fourth - 3).abs() < NEARLY_GAUSSIAN).nonzero()[:, 0]
    if len(candidates) < FEWEST_MIXED:
        return candidates[:0]
    (energies,) = means(white, decorrelate(weights[candidates]), _products_of_energies)
    covariance = energies - 1
    between = covariance.sum() - covariance.trace()
    standard_error = covariance.trace() * math.sqrt(2 / len(white))  # of that sum, for independent signals
    return candidates if between < -STANDARD_ERRORS * standard_error else candidates[:0]


def _products_of_energies(y: Tensor, _: Tensor) -> list[Tensor]:
    energies = y.square_()
    return [energies @ energies.T]
