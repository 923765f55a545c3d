"""NaturalGradientICA and FastICA."""

import warnings
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import FastICA as PeerFastICA

import torchml
from tests.harness import NumericContract
from tests.ica.signals import mixture, patches, worst_recovery
from torchml.data import Data
from torchml.ica.contrasts import CONTRASTS
from torchml.ica.fastica import fixed_point_steps
from torchml.ica.natural_gradient import Moments


class TestNaturalGradientICA(NumericContract):
    method = "forward"
    stop_after = 5
    never_imports = ("pytorch_lightning", "pandas", "scipy", "sklearn", "matplotlib")

    def make(self):
        return torchml.NaturalGradientICA()

    def inputs(self):
        return mixture("lleu", n_rows=9001)[0]


class TestFastICA(TestNaturalGradientICA):
    def make(self):
        return torchml.FastICA(tol=1e-8)


@given(st.integers(0, 999))
def test_the_step_is_the_natural_gradient_and_equivariant(seed):
    x, _, other = mixture("llu", 50, seed, torch.float64)
    w = mixture("llu", 5, seed + 1)[2].requires_grad_()
    loss = (x @ w.T).cosh().log().mean(0).sum() - torch.linalg.slogdet(w).logabsdet
    (gradient,) = torch.autograd.grad(loss, w)
    step = torchml.natural_gradient_step(w, x, 0.1)
    torch.testing.assert_close(step, w - 0.1 * gradient @ w.T @ w)
    torch.testing.assert_close(torchml.natural_gradient_step(w @ other.inverse(), x @ other.T, 0.1) @ other, step)


def test_the_step_is_differentiable_in_all_three():
    x, _, w = mixture("llu", 20, dtype=torch.float64)
    inputs = [each.requires_grad_() for each in (w, x, torch.tensor(0.1).double())]
    assert torch.autograd.gradcheck(torchml.natural_gradient_step, inputs)


@pytest.mark.parametrize("signs", [None, torch.tensor([1.0, -1.0, 1.0]).double()])
def test_loss_and_gradient_follow_the_densities(signs):
    x, _, w = mixture("llu", 101, dtype=torch.float64)
    z = torchml.fit(torchml.Whitening(), x)(x)
    moments = Moments.at(w, Data.of(z))

    def surprise(y):
        return y.cosh().log() if signs is None else y**2 / 2 + signs * y.cosh().log()

    grid = torch.linspace(-40, 40, 8001).double()[:, None].expand(-1, 3)
    log_z = torch.trapezoid((-surprise(grid)).exp(), grid, dim=0).log()
    w = w.clone().requires_grad_()
    loss = (surprise(z @ w.T).mean(0) + log_z).sum() - torch.linalg.slogdet(w).logabsdet
    assert moments.loss(signs).item() == pytest.approx(loss.item(), abs=1e-5)
    torch.testing.assert_close(moments.gradient(signs), torch.autograd.grad(loss, w)[0] @ w.T)


@pytest.mark.parametrize("name", CONTRASTS)
def test_scores_are_the_derivatives_of_the_contrasts(name):
    y = torch.linspace(-30, 30, 601).double()[None].requires_grad_()
    (g,) = torch.autograd.grad(CONTRASTS[name].value(y).sum(), y)
    score, slope = CONTRASTS[name].score(y.detach())
    ahead, behind = (CONTRASTS[name].score(y.detach() + step)[0] for step in (1e-6, -1e-6))
    torch.testing.assert_close(score, g)
    torch.testing.assert_close(slope, (ahead - behind).sum(1) / 2e-6, atol=1e-4, rtol=1e-6)


@pytest.mark.parametrize("extended", [False, True])
def test_natural_gradient_agrees_with_picard(extended):
    picard = pytest.importorskip("picard")
    x = mixture("lllu" if extended else "llll", dtype=torch.float64)[0]
    whitening, weights, _ = picard.picard(x.T.numpy(), ortho=False, extended=extended, random_state=0)
    model = torchml.fit(torchml.NaturalGradientICA(extended=extended), x)
    assert model.converged and torchml.amari_distance(weights @ whitening, model.mixing) < 1e-4


@pytest.mark.parametrize("contrast", ["logcosh", "exp", "cube"])
def test_fastica_agrees_with_scikit_learn(contrast):
    x = mixture(dtype=torch.float64)[0]
    peer = PeerFastICA(fun=contrast, tol=1e-12, random_state=0).fit(x)
    model = torchml.fit(torchml.FastICA(contrast=contrast, tol=1e-12), x)
    assert model.converged and torchml.amari_distance(peer.components_, model.mixing) < 1e-5


def test_skew_contrast_without_centring_finds_disjoint_groups():
    groups = torch.eye(3)[torch.arange(300) % 3]
    x = groups @ torch.rand(3, 8, generator=torch.Generator().manual_seed(0))
    model = torchml.fit(torchml.FastICA(contrast="skew", center=False), x)
    assert not model.whitening.mean.any() and worst_recovery(model(x), groups.double()) > 0.999


def test_the_fixed_solver_is_the_papers_rule():
    x = mixture("lll", dtype=torch.float64)[0]

    def after(n_steps):
        model = torchml.NaturalGradientICA(solver="fixed", extended=False)
        with pytest.warns(UserWarning, match="stopped"):
            return torchml.fit(model, x, max_steps=n_steps).unmixing

    torch.testing.assert_close(after(4).data, torchml.natural_gradient_step(after(3), x - x.mean(0), 0.01))


def test_online_learning_separates_a_stream():
    x, _, mixing = mixture(n_rows=60_000)
    model = torchml.NaturalGradientICA(step_size=0.05)
    for batch in (x + 5).split(100) * 3:
        model.partial_fit(batch)
    assert torchml.amari_distance(model.unmixing, mixing) < 0.03
    torch.testing.assert_close(model.inverse(model(x)), x, atol=1e-4, rtol=0)


@pytest.mark.parametrize("make", [torchml.NaturalGradientICA, torchml.FastICA])
class TestConvergence:
    def test_a_warm_start_goes_on_from_the_model(self, make):
        x, _, mixing = mixture(n_rows=8000)
        model = torchml.fit(make(), x[:4000])
        model.max_iter = 20 if make is torchml.NaturalGradientICA else 3
        torchml.fit(model, x[4000:], warm_start=True)
        assert model.converged and torchml.amari_distance(model.unmixing, mixing) < 0.03

    def test_too_few_iterations_warn(self, make):
        with pytest.warns(UserWarning, match="did not converge.*max_iter"):
            model = torchml.fit(make(max_iter=2), mixture("lluulu")[0])
        assert model.converged is False and model.unmixing.isfinite().all()

    @pytest.mark.parametrize("seed", range(3))
    def test_gaussian_data_warns_unless_it_converged(self, make, seed):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model = torchml.fit(make(max_iter=100), np.random.default_rng(seed).normal(size=(1000, 5)))
        assert model.unmixing.isfinite().all()
        assert model.converged != any("did not converge" in str(warning.message) for warning in caught)

    @pytest.mark.filterwarnings("ignore:.*did not converge")
    @pytest.mark.parametrize("seed", range(8))
    def test_a_square_wave_and_cauchy_noise_stay_finite(self, make, seed):
        rng = np.random.default_rng(seed)
        sources = np.stack([np.sign(np.sin(np.arange(9000) / 7)), rng.standard_cauchy(9000)], axis=1)
        x = torch.tensor(sources @ rng.normal(size=(2, 2)), dtype=torch.float32)
        found = torchml.fit(make(), x, seed=seed)(x)
        assert found.isfinite().all() and worst_recovery(found, torch.tensor(sources)) > 0.3


@pytest.mark.parametrize("step_size", [3, 1e3, 1e30])
def test_far_too_large_a_step_warns(step_size):
    with pytest.warns(UserWarning, match="step_size"):
        model = torchml.fit(torchml.NaturalGradientICA(solver="fixed", step_size=step_size), mixture()[0])
    assert not model.converged and model.unmixing.isfinite().all() and model.mixing.isfinite().all()


def test_momentum_does_not_derail_a_start_near_the_answer():
    x = patches(16, 12_000)
    white = torchml.fit(torchml.Whitening(method="zca"), x)(x)
    state, contrasts = {"weights": torch.eye(256).double(), "solver": {}}, []
    for _ in islice(fixed_point_steps(Data.of(white), state), 12):
        contrasts.append((white @ state["weights"].float().T).cosh().log().mean().item())
        assert (torch.linalg.svdvals(state["solver"]["ahead"]) - 1).abs().max() < 0.1
    assert contrasts[-1] == min(contrasts)
