import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from torchml import RotationLayer
from torchml.kernels import TILE


def random_layer(n_signals, n_pairs, seed):
    generator = torch.Generator().manual_seed(seed)
    pairs = torch.stack([torch.randperm(n_signals, generator=generator)[:2] for _ in range(n_pairs)])
    return RotationLayer(pairs, 3 * torch.randn(n_pairs, generator=generator, dtype=torch.float64))


def givens_product(layer, n_signals):
    matrix = torch.eye(n_signals, dtype=torch.float64)
    for (i, j), angle in zip(layer.pairs.tolist(), layer.angles.tolist(), strict=True):
        givens = torch.eye(n_signals, dtype=torch.float64)
        givens[i, i] = givens[j, j] = math.cos(angle)
        givens[i, j], givens[j, i] = math.sin(angle), -math.sin(angle)
        matrix = givens @ matrix
    return matrix


@given(st.sampled_from([2, 3, 8, TILE + 1]), st.integers(1, 9), st.integers(0, 999))
def test_a_layer_is_its_givens_rotations_in_turn(n_signals, n_pairs, seed):
    layer = random_layer(n_signals, n_pairs, seed)
    x = torch.randn(TILE + 5, n_signals, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
    for gradients in True, False:  # each has its own kernel
        with torch.set_grad_enabled(gradients):
            torch.testing.assert_close(layer(x), x @ givens_product(layer, n_signals).T)
            torch.testing.assert_close(layer.inverse(layer(x)), x)


def test_gradients_reach_the_input_and_the_angles():
    layer, x = random_layer(5, 4, 0), torch.randn(3, 5, dtype=torch.float64, requires_grad=True)
    angles = layer.angles.detach().clone().requires_grad_()
    assert torch.autograd.gradcheck(lambda x, a: torch.func.functional_call(layer, {"angles": a}, x), (x, angles))


@pytest.mark.parametrize(
    ("pairs", "angles", "words"),
    [([[0, 0]], [1.0], "different"), ([[0, -1]], [1.0], "from 0"), ([[0, 1]], [1.0, 2.0], r"\(n, 2\)")],
)
def test_bad_pairs_are_errors(pairs, angles, words):
    with pytest.raises(ValueError, match=words):
        RotationLayer(pairs, angles)


def test_too_few_signals_is_an_error():
    with pytest.raises(ValueError, match="turns 6 signals"):
        RotationLayer([[0, 5]], [1.0])(torch.ones(3))
