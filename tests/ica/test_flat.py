"""Many flat sources, whose mixtures pass for Gaussian noise."""

import pytest
import torch

import torchml
from tests.ica.signals import fitted, mixture, worst_recovery
from torchml.data import Data
from torchml.ica.flat import _mixed_signals
from torchml.ica.orthogonal import decorrelate


def test_they_are_not_left_mixed():
    x, sources, _ = mixture("u" * 64, n_rows=3000)
    assert worst_recovery(fitted(torchml.AdaptiveICA(tol=0.01), x)(x), sources) > 0.95


@pytest.mark.parametrize(("kind", "n_found"), [("u", 16), ("g", 0)])
def test_mixed_flat_sources_are_told_from_noise_and_from_separated_ones(kind, n_found):
    _, sources, _ = mixture("lluu" + kind * 16, n_rows=20_000)
    turn = decorrelate(torch.randn(16, 16, generator=torch.Generator().manual_seed(0), dtype=torch.float64))
    weights = torch.block_diag(torch.eye(4, dtype=torch.float64), turn)
    assert _mixed_signals(Data.of(sources), weights).tolist() == list(range(4, 4 + n_found))
    assert not len(_mixed_signals(Data.of(sources), torch.eye(20, dtype=torch.float64)))
