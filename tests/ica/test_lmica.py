import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import torchml
from tests.harness import NumericContract
from tests.ica.signals import mixture, patches
from torchml import LMICA, kernels
from torchml.data import Data
from torchml.ica import angles, lmica
from torchml.ica.contrasts import log_cosh
from torchml.ica.signals import Signals
from torchml.scenes.watching import GrowingContrast, mean_contrast

X, _, MIXING = mixture("lleul", n_rows=4001)
PAIR = torch.tensor([[0, 1]])


class TestLMICA(NumericContract):
    method = "forward"
    stop_after = 4
    tolerance = 5e-3
    test_a_saved_model_answers_alike_in_a_fresh_process = None  # test_saved.py starts one process for all the ICAs

    def make(self):
        return LMICA(20)

    def inputs(self):
        return X


@pytest.mark.parametrize("contrast", ["logcosh", "kurtosis", "paper"])
@pytest.mark.parametrize("kinds", ["u" * 16, "l" * 16, "lululul"])
def test_ordinary_mixtures_are_separated(kinds, contrast):
    x, _, mixing = mixture(kinds, n_rows=20_000)
    model = torchml.fit(LMICA(contrast=contrast), x)
    assert model.converged and torchml.amari_distance(model.unmixing, mixing) < 0.02


def test_many_sub_gaussian_sources_do_not_stall_the_default(monkeypatch):
    monkeypatch.setattr(lmica, "FEW_SIGNALS", 16)
    x, _, mixing = mixture("u" * 19, n_rows=8000)
    assert torchml.amari_distance(torchml.fit(LMICA(150), x).unmixing, mixing) < 0.02


@given(st.floats(-0.7, 0.7), st.sampled_from(["ll", "uu"]), st.sampled_from([angles.max_kurt, angles.newton]))
def test_the_angle_undoes_a_rotation(angle, kinds, method):
    turned = torchml.RotationLayer(PAIR, [angle]).inverse(mixture(kinds, 20_000)[1])
    found, gain = method(Signals(Data.of(turned)), PAIR)
    assert found.item() == pytest.approx(angle, abs=0.08) and gain >= 0


def test_newtons_step_rests_on_the_true_derivatives():
    x = torchml.RotationLayer(PAIR, [0.1])(mixture("ll", 1000)[1])
    layer = torchml.RotationLayer(PAIR, torch.zeros(1, dtype=torch.float64, requires_grad=True))
    (slope,) = torch.autograd.grad(log_cosh(layer(x)).mean(0).sum(), layer.angles, create_graph=True)
    (curvature,) = torch.autograd.grad(slope, layer.angles)
    found, _ = angles.newton(Signals(Data.of(x)), PAIR)
    torch.testing.assert_close(found, torch.atan2(-4 * slope.detach(), curvature) / 4, rtol=1e-3, atol=0)


@pytest.mark.parametrize("options", [{}, {"direction": "past", "activity": "square", "pairs": "mds"}])
def test_mds_beats_random_pairs_on_patches(options):
    x = patches()
    chosen, drawn = (torchml.fit(LMICA(8, **each), x) for each in (options, {"pairs": "random"}))
    assert mean_contrast(chosen, x) < mean_contrast(drawn, x) < mean_contrast(drawn.cut(0), x)


def test_growing_gives_the_model_of_one_long_fit(tmp_path):
    x = patches()
    torchml.save(torchml.fit(LMICA(3, pairs="mds"), x), tmp_path / "three.safetensors")
    grown = torchml.fit(torchml.load(tmp_path / "three.safetensors"), x, warm_start=True)
    whole = torchml.fit(LMICA(6, pairs="mds"), x)
    assert len(grown.layers) == 6
    torch.testing.assert_close(grown.unmixing, whole.unmixing, atol=1e-4, rtol=0)


def test_cutting_and_folding(tmp_path):
    model = torchml.fit(LMICA(12), X)
    by_hand = torch.nn.Sequential(model.whitening, *model.layers[:5])(X)[:, model.order] * model.signs
    for changed, expected in (model.cut(5), by_hand), (model.fold(), model(X)):
        torchml.save(changed, tmp_path / "changed.safetensors")
        torch.testing.assert_close(torchml.load(tmp_path / "changed.safetensors")(X), expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(model.filters(slice(1, 4)), model.unmixing[1:4])
    with pytest.raises(ValueError, match="12 layers"):
        model.cut(13)


def test_fine_tuning_lowers_the_contrast_and_keeps_the_sources_white():
    x = patches(4)
    model = torchml.fit(LMICA(3), x)
    before, optimiser = mean_contrast(model, x), torch.optim.Adam(model.layers.requires_grad_().parameters(), 0.02)
    for _ in range(30):
        optimiser.zero_grad()
        log_cosh(model(x)).mean().backward()
        optimiser.step()
    assert mean_contrast(model, x) < before - 1e-4
    torch.testing.assert_close(model(x).T.cov(correction=0), torch.eye(16), atol=1e-4, rtol=0)


def test_the_contrast_of_a_growing_model():
    model = torchml.fit(LMICA(2), X)
    contrast = GrowingContrast(model, X)
    for _ in range(2):
        assert contrast() == pytest.approx(model(X).cosh().log().mean().item(), abs=1e-5)
        torchml.fit(model, X, warm_start=True)


@pytest.mark.parametrize("compiler", [True, False])
def test_compiling_gives_the_same_model_and_needs_no_compiler(monkeypatch, compiler):
    x = patches(6, 3000)
    expected = torchml.fit(LMICA(3, pairs="all"), x)
    monkeypatch.setattr(lmica, "WORTH_COMPILING", 0)
    monkeypatch.setattr("torchml.data.CPU_BLOCK", 36 * kernels.TILE)
    torch.compiler.reset()
    absent = {"cpp.cxx": (None, "/no/such/compiler"), "force_disable_caches": True}
    quick = {"cpp.vec_isa_ok": True, "cpp_cache_precompile_headers": False}  # probes and headers take most of the time
    with torch._inductor.config.patch(quick if compiler else quick | absent):
        found = torchml.fit(copy.deepcopy(expected), x)
    for ours, theirs in zip(found.layers, expected.layers, strict=True):
        torch.testing.assert_close(ours.angles, theirs.angles, atol=0.02, rtol=0)
