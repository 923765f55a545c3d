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
from tests.fake_cuda import Costs, fake_cuda, fit_on
from tests.harness import NumericContract
from tests.ica.signals import fitted, mixture, patches, worst_recovery
from torchml.data import Data
from torchml.ica import dense
from torchml.ica.contrasts import CONTRASTS
from torchml.ica.fastica import fixed_point_steps
from torchml.ica.orthogonal import decorrelate, decorrelate_by_newton, moved
from torchml.ica.passes import working_copy


class TestNaturalGradientICA(NumericContract):
    method = "forward"
    stop_after = 5
    test_a_saved_model_answers_alike_in_a_fresh_process = None  # test_saved.py starts one process for all the ICAs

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


@pytest.mark.parametrize("make", [torchml.NaturalGradientICA, torchml.FastICA, torchml.AdaptiveICA])
class TestConvergence:
    def test_a_warm_start_goes_on_from_the_model(self, make):
        x, _, mixing = mixture(n_rows=8000)
        model = torchml.fit(make(), x[:4000])
        model.max_iter = 3 if make is torchml.FastICA else 40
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

    @pytest.mark.filterwarnings("ignore:.*(did not converge|left out)")
    @pytest.mark.parametrize("seed", range(4))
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
    x = patches(12, 5000)
    white = torchml.fit(torchml.Whitening(method="zca"), x)(x)
    state, contrasts = {"weights": torch.eye(144).double(), "solver": {}}, []
    for _ in islice(fixed_point_steps(Data.of(white), state), 12):
        contrasts.append((white @ state["weights"].float().T).cosh().log().mean().item())
        assert (torch.linalg.svdvals(state["solver"]["ahead"]) - 1).abs().max() < 0.1
    assert contrasts[-1] == min(contrasts)


@pytest.mark.parametrize("seed", range(3))
def test_fastica_does_not_swing_between_nearly_gaussian_sources(seed):
    x = mixture("llgggg", 4000, seed)[0]
    assert fitted(torchml.FastICA(max_iter=150), x).converged


@pytest.mark.parametrize("make", [torchml.NaturalGradientICA, torchml.FastICA, torchml.AdaptiveICA])
def test_float64_data_has_float32_passes_and_a_float64_result(make, monkeypatch):
    types = []
    monkeypatch.setattr(dense, "working_copy", lambda white, dtype: types.append(dtype) or working_copy(white, dtype))
    model = fitted(make(), mixture(dtype=torch.float64)[0])
    assert model.converged and types == [torch.float32] and model.unmixing.dtype == torch.float64


def test_a_tolerance_beyond_float32_is_reached_in_float64():
    x = mixture("llll", dtype=torch.float64)[0]
    model = fitted(torchml.NaturalGradientICA(extended=False, tol=1e-11), x)
    y = model(x)
    for _ in range(200):  # to the scale at which E[y tanh y] = 1
        y = y / (y * y.tanh()).mean(0)
    assert model.converged and (y.tanh().T @ y / len(y) - torch.eye(4)).abs().max() < 1e-10


@given(st.integers(0, 999))
def test_an_antisymmetric_move_is_a_rotation(seed):
    move = mixture("llll", 5, seed)[2]
    turned = moved(torch.eye(4).double(), move - move.T)
    torch.testing.assert_close(turned @ turned.T, torch.eye(4).double())
    torch.testing.assert_close(moved(turned, move / 1e3), torch.matrix_exp(move / 1e3) @ turned)


@pytest.mark.parametrize("make", [torchml.NaturalGradientICA, torchml.FastICA, torchml.AdaptiveICA, torchml.LMICA])
def test_fine_tuning_uses_every_parameter(make):
    x = mixture(n_rows=500)[0]
    model = fitted(make(), x).requires_grad_()
    model(x).square().sum().backward()
    assert all(parameter.grad is not None for parameter in model.parameters())


@pytest.mark.parametrize("offset", [0, 1000])
def test_a_long_transform_has_the_same_values_and_derivatives(offset):
    x = mixture(n_rows=500, dtype=torch.float64)[0] + offset
    model = fitted(torchml.FastICA(), x)
    long = x.repeat(300, 1)
    torch.testing.assert_close(model(long), model(x).repeat(300, 1))
    _, tangent = torch.func.jvp(model, (long,), (long,))
    torch.testing.assert_close(tangent, long @ model.unmixing.T)
    torch.testing.assert_close(torch.func.vmap(model)(long[None])[0], model(long))
    (gradient,) = torch.autograd.grad(model(long.requires_grad_()).sum(), long)
    torch.testing.assert_close(gradient[-1], model.unmixing.sum(0))


@pytest.mark.parametrize("digits", [1, 6, 12])
def test_newtons_iteration_finds_the_nearest_orthogonal_matrix(digits):
    left, right = (decorrelate(mixture("l" * 20, 5, seed)[2]) for seed in range(2))
    found = decorrelate_by_newton(left * torch.logspace(0, -digits, 20).double() @ right)
    torch.testing.assert_close(found @ found.T, torch.eye(20).double())
    torch.testing.assert_close(found, left @ right, atol=1e-3, rtol=0)


@pytest.mark.filterwarnings("ignore:.*did not converge")
@pytest.mark.parametrize(
    "make",
    [
        lambda n: torchml.FastICA(max_iter=n, tol=1e-30),
        lambda n: torchml.NaturalGradientICA(max_iter=n, tol=1e-30),
        lambda n: torchml.AdaptiveICA(max_iter=n, tol=1e-30),
        lambda n: torchml.LMICA(n, pairs="mds"),
    ],
    ids=["fastica", "natural-gradient", "adaptive", "lmica"],
)
def test_an_iteration_waits_for_a_gpu_once(make):
    def waits(n_steps):
        costs = Costs()
        with fake_cuda(costs=costs) as device:
            fit_on(device, make(n_steps), mixture("llllleuu", 1000)[0])
        return costs.waits.total()

    assert waits(10) - waits(4) <= 6 + 1  # a step that overshoots is tried again
