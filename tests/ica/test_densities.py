"""The densities, and AdaptiveICA."""

import numpy as np
import pytest
import torch

import torchml
from tests.ica.signals import fitted, mixed, mixture
from torchml.data import Data
from torchml.ica.densities import Extended, Sech
from torchml.ica.hessian import made_positive, solve_blocks
from torchml.ica.learned_density import LearnedDensity

X, _, WEIGHTS = mixture("leu", 501, dtype=torch.float64)
Z = fitted(torchml.Whitening(), X)(X)
FAMILIES = [Sech, Extended, LearnedDensity]


@pytest.mark.parametrize("family", FAMILIES)
def test_score_and_slope_are_the_derivatives_of_the_surprise(family):
    density, _, _ = family.fit(WEIGHTS, Data.of(Z))
    y = torch.linspace(-30, 30, 600).double().repeat(3, 1).requires_grad_()
    torch.testing.assert_close(density.score(y), torch.autograd.grad(density.surprise(y).sum(), y)[0])
    torch.testing.assert_close(density.slope(y), torch.autograd.grad(density.score(y).sum(), y)[0])


@pytest.mark.parametrize("density", [Sech(), Extended(torch.tensor([1.0, -1.0]))])
def test_fixed_densities_integrate_to_one(density):
    y = torch.linspace(-40, 40, 8001).double().repeat(2, 1)
    assert torch.trapezoid((-density.surprise(y)).exp(), y).tolist() == pytest.approx([1, 1], abs=1e-5)


@pytest.mark.parametrize(("family", "error"), [(Sech, 1e-9), (Extended, 1e-7), (LearnedDensity, 1e-3)])
def test_a_pass_gives_the_loss_gradient_and_curvature_of_the_plain_functions(family, error):
    density, point, _ = family.fit(WEIGHTS / 2, Data.of(Z))
    density, refitted, curvature = density.refit(point, Data.of(Z))
    weights = point.weights.clone().requires_grad_()
    y = weights @ Z.T
    loss = density.surprise(y).mean(1).sum() - torch.linalg.slogdet(weights).logabsdet
    gradient = torch.autograd.grad(loss, weights)[0] @ weights.T
    if family is LearnedDensity:
        gradient.fill_diagonal_(0)
    for found in (density.measure(point.weights, Data.of(Z)), refitted):
        assert found.loss().item() == pytest.approx(loss.item(), abs=error)
        torch.testing.assert_close(found.gradient(), gradient, atol=error, rtol=0)
    torch.testing.assert_close(curvature, density.slope(y) @ y.square().T / len(Z), atol=50 * error, rtol=0)


def test_the_blocks_are_made_positive_and_solved():
    h, gradient = torch.rand(2, 4, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    h = made_positive(2 * h)
    move = solve_blocks(h, gradient)
    torch.testing.assert_close(h * move + move.T, gradient)
    assert (h * h.T + torch.eye(4) > 1).all()


def test_the_learned_density_and_entropy_are_those_of_a_known_density():
    sources = torch.tensor(np.random.default_rng(0).logistic(size=(100_000, 1)))
    density, point, _ = LearnedDensity.fit(torch.eye(1).double(), Data.of(sources))
    scale = point.weights.item()
    y = torch.linspace(-2, 2, 9).double()[None]
    logistic = 2 * (2 * (y / scale / 2).cosh()).log() + np.log(scale)
    torch.testing.assert_close(density.surprise(y), logistic, atol=0.05, rtol=0)
    assert point.loss().item() == pytest.approx(2, abs=0.02)


def skewed(rng, size):
    """Two Gaussians whose sum has about a Gaussian's kurtosis, so that symmetric densities see little."""
    return 2.5 * (rng.random(size) < 0.21) + 0.8 * rng.normal(size=size)


def two_peaked(rng, size):
    return 5.0 * (rng.random(size) < 0.3) + rng.normal(size=size)


@pytest.mark.filterwarnings("ignore:(Nat|Fast).*did not converge")
@pytest.mark.parametrize("draw", [skewed, two_peaked, lambda rng, size: rng.exponential(size=size)])
@pytest.mark.parametrize("seed", range(2))
def test_learned_densities_separate_what_fixed_ones_do_worse_on(draw, seed):
    x, mixing = mixed(draw(np.random.default_rng(seed), (5000, 5)))
    adaptive = fitted(torchml.AdaptiveICA(), x)
    fixed = [fitted(make(), x) for make in (torchml.NaturalGradientICA, torchml.FastICA)]
    error = torchml.amari_distance(adaptive.unmixing, mixing)
    assert adaptive.converged and error < 0.02
    assert error < 0.7 * min(torchml.amari_distance(model.unmixing, mixing) for model in fixed)


@pytest.mark.parametrize("n_rows", [300, 20_000])
def test_sources_of_every_shape_at_once(n_rows):
    rng, time = np.random.default_rng(0), np.arange(n_rows)
    shapes = [np.sin(time / 3), np.sign(np.sin(time / 7)), rng.laplace(size=n_rows) ** 3, two_peaked(rng, n_rows)]
    sources = np.stack([*shapes, rng.normal(size=n_rows)], axis=1)
    x, mixing = mixed(sources / sources.std(0))
    model = fitted(torchml.AdaptiveICA(), x)
    assert model.converged and torchml.amari_distance(model.unmixing, mixing) < 1 / n_rows**0.5


def test_a_row_on_the_edge_of_a_cell_does_not_keep_a_short_fit_going():
    generator = torch.Generator().manual_seed(3)
    sources = torch.rand(400, 3, generator=generator).log() * torch.randn(400, 3, generator=generator).sign()
    assert fitted(torchml.AdaptiveICA(max_iter=60), sources @ torch.randn(3, 3, generator=generator)).converged


def test_an_adaptive_fit_resumes_exactly_and_is_saved(tmp_path):
    x = mixture("leu", 1000)[0]
    steps = len(list(torchml.AdaptiveICA().learn(Data.of(x), {})))
    model, state = torchml.AdaptiveICA(), {}
    for _ in zip(range(steps - 3), model.learn(Data.of(x), state), strict=False):
        pass
    list(model.learn(Data.of(x), state))
    torchml.save(model, tmp_path / "model.safetensors")
    whole = fitted(torchml.AdaptiveICA(), x)
    torch.testing.assert_close(torchml.load(tmp_path / "model.safetensors")(x), whole(x), atol=2e-3, rtol=0)
