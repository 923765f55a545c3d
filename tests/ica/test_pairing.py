from itertools import combinations

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from torchml.ica import pairing

DIRECTIONS = [pairing.power_iteration, pairing.past]


@given(st.integers(2, 21))
def test_a_round_robin_meets_every_pair_once(n):
    rounds = [pairing.round_robin(n, number) for number in range(pairing.sweep_length(n))]
    assert all(len(pairs.unique()) == pairs.numel() for pairs in rounds)
    assert sorted(map(tuple, torch.cat(rounds).sort().values.tolist())) == list(combinations(range(n), 2))


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_the_direction_is_the_first_principal_one(direction):
    generator = torch.Generator().manual_seed(0)
    activity = torch.randn(3, 9, 1, generator=generator) * torch.randn(3, 1, 2000, generator=generator)
    activity += 0.3 * torch.randn(3, 9, 2000, generator=generator)
    found = direction(activity, torch.ones(3, 9), torch.randn(3, 9, generator=generator))
    expected = torch.linalg.svd(activity - activity.mean(1, keepdim=True), full_matrices=False).U[..., 0]
    assert (torch.cosine_similarity(found, expected).abs() > 0.999).all()


@given(st.integers(2, 70), st.integers(0, 99))
def test_mds_pairs_every_signal(n, seed):
    generator = torch.Generator().manual_seed(seed)
    order = pairing.recursive_mds(torch.rand(n, 30, generator=generator), pairing.power_iteration, generator)
    assert pairing.neighbours(order).unique().tolist() == sorted(order.tolist()) == list(range(n))


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_mds_pairs_the_signals_that_are_active_together(direction):
    generator = torch.Generator().manual_seed(0)
    twins = torch.randperm(32, generator=generator) // 2
    activity = torch.rand(16, 1000, generator=generator)[twins] + 0.1 * torch.rand(32, 1000, generator=generator)
    first, second = twins[pairing.neighbours(pairing.recursive_mds(activity, direction, generator))].T
    assert (first == second).float().mean() > 0.7  # by chance, 1 in 31
