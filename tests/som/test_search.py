import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.som import literal
from tests.som.maps import normal
from torchml.som import search
from torchml.som.distances import METRICS, distances
from torchml.som.search import Search, best_units


@settings(max_examples=60)
@given(st.integers(0, 999), st.integers(1, 300), st.integers(2, 40), st.sampled_from(METRICS), st.booleans())
def test_the_nearest_units_are_the_brute_force_ones(seed, n_units, n_features, metric, gaps):
    rng = np.random.default_rng(seed)
    x, weights = (rng.normal(size=(n, n_features)).astype(np.float32) for n in (200, n_units))
    x[:, 1:][rng.random((200, n_features - 1)) < 0.2 * gaps] = np.nan
    exact = np.array([literal.distances(row, weights.astype(float), metric) for row in x.astype(float)])
    k = min(n_units, 3)
    with torch.no_grad():
        found = Search(torch.tensor(weights), metric, gaps)(torch.tensor(x), k)
    np.testing.assert_allclose(np.take_along_axis(exact, found.numpy(), 1), np.sort(exact)[:, :k], atol=1e-6)
    np.testing.assert_allclose(distances(torch.tensor(x), torch.tensor(weights), metric), exact, atol=1e-6)


@pytest.mark.parametrize("apart", [0, 1e3, 1e5])
def test_winners_are_exact_in_clusters_far_from_each_other(apart):
    rng = np.random.default_rng(0)
    x, weights = (
        torch.tensor(rng.normal(size=(n, 5)) + apart * rng.integers(2, size=(n, 1))).float() for n in (5000, 400)
    )
    exact = torch.cdist(x.double(), weights.double(), compute_mode="donot_use_mm_for_euclid_dist")
    torch.testing.assert_close(exact[range(5000), best_units(x, weights)], exact.amin(1), rtol=1e-4, atol=0)


def test_stacked_maps_with_shared_or_own_rows():
    x, weights = torch.randn(2, 4, 50, 3, generator=torch.Generator().manual_seed(0))
    assert best_units(x, weights).equal(torch.cdist(x, weights).argmin(2))
    assert best_units(x[0], weights).equal(torch.cdist(x[:1], weights).argmin(2))


@pytest.mark.parametrize(("n_rows", "n_features"), [(0, 3), (1001, 3), (5003, 3), (700, 130)])
def test_threads_and_pieces_give_the_same_winners(n_rows, n_features, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    monkeypatch.setattr(search, "CPU_SCORES", 2**16)
    x, weights = normal(n_rows, n_features), normal(150, n_features, seed=1)
    assert Search(weights)(x, 2).equal(torch.cdist(x.double(), weights.double()).topk(2, largest=False).indices)


def test_of_equal_units_the_first_wins():
    assert best_units(torch.rand(9, 2), torch.ones(50, 2)).tolist() == [0] * 9


@pytest.mark.parametrize("k", [1, 3, 40])
@pytest.mark.parametrize("apart", [0, 1e3])
def test_a_map_that_is_searched_in_parts_gives_the_same_winners(k, apart, monkeypatch):
    monkeypatch.setattr(search, "CPU_UNITS", 16)
    x, weights = normal(2, 100, 3), normal(2, 70, 3, seed=1)
    x[:, ::2] += apart  # near ties, also between the parts
    weights[:, ::2] += apart
    exact = torch.cdist(x.double(), weights.double(), compute_mode="donot_use_mm_for_euclid_dist")
    assert Search(weights, shared=False)(x, k).equal(exact.topk(k, largest=False).indices)
    assert best_units(x[0], torch.ones(50, 3)).tolist() == [0] * 100
