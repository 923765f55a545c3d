"""What is left out of a fit, and what is not."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import torchml
from tests.ica.signals import fitted, mixed, mixture, patches, worst_recovery
from torchml.data import Data
from torchml.ica.screening import screen
from torchml.ica.spans import covered, outside, runs

X, SOURCES, MIXING = mixture("llleuu", n_rows=4000)


@pytest.fixture(params=["NaturalGradientICA", "FastICA", "AdaptiveICA", "LMICA"])
def make(request):
    return getattr(torchml, request.param)


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def spoilt(rows, values, columns=slice(None), x=X):
    x = x.clone()
    x[rows, columns] = values
    return x


def found(x):
    return [tuple(span) for span in screen(Data.of(x))]


def test_a_wild_row_is_reported_and_changes_nothing(make, tmp_path):
    x = spoilt(1234, 2.0**31 - 1)
    with pytest.warns(UserWarning, match="1 wild row, starting at row 1234"):
        model = fitted(make(), x)
    kept = model.kept(len(x))
    torch.testing.assert_close(model.unmixing, fitted(make(), x[kept]).unmixing)
    torchml.save(model, tmp_path / "model.safetensors")
    assert torchml.load(tmp_path / "model.safetensors").left_out == [(1234, 1235, "wild")]


def test_robust_can_be_turned_off():
    x = spoilt(slice(50), 0, x=spoilt(1234, 300))
    assert [reason for *_, reason in found(x)] == ["flat", "wild"]
    assert fitted(torchml.FastICA(robust=False), x).left_out == []


def test_gaps_and_zero_weights_are_left_out_and_stay_in_place(make):
    x = spoilt(slice(100, 250), torch.nan, 2, x=spoilt(slice(900, 1000), 3 * noise(100, 6)))
    weights = torch.ones(len(x)).index_fill(0, torch.arange(900, 1000), 0)
    model = torchml.fit(make(), x, weights=weights)
    assert model.left_out == [(100, 250, "missing"), (900, 1000, "excluded")]
    kept = model.kept(len(x))
    torch.testing.assert_close(model.unmixing, fitted(make(), x[kept]).unmixing)
    assert model(x).isnan().all(1).equal(x.isnan().any(1)) and model(x)[kept].isfinite().all()
    torch.testing.assert_close(model.remove(x, [0])[100:250], x[100:250], equal_nan=True)


def test_other_weights_and_no_usable_rows_are_errors():
    with pytest.raises(ValueError, match="give 0 to leave a row out"):
        torchml.fit(torchml.FastICA(), X, weights=torch.arange(len(X)))
    with pytest.raises(ValueError, match="every row has a NaN"):
        torchml.fit(torchml.FastICA(), spoilt(slice(None), torch.nan, 0))


@pytest.mark.filterwarnings("ignore:the ICA left out")
@pytest.mark.parametrize(
    ("rows", "values", "columns"),
    [
        (slice(2000, 2150), 12 * noise(150, 6), slice(None)),
        (slice(2000, 2500), 300 * noise(500, 6), slice(None)),
        (slice(0, 100), 50 * noise(100, 3), slice(3)),
        (slice(3900, 4000), 200 * noise(100), 4),
        (slice(2000, 2100), 5000.0, slice(None)),
        (slice(50, None, 100), 100 * noise(40, 6), slice(None)),
        (slice(50, None, 400), -32768.0, 1),
        (77, 300.0, 0),
        (77, 1e30, slice(None)),
    ],
    ids=["mild", "long", "half", "one-channel", "saturated", "scattered", "no-reading", "spike", "huge"],
)
def test_corruption_is_left_out(rows, values, columns):
    x = spoilt(rows, values, columns)
    model = fitted(torchml.FastICA(), x)
    is_spoilt, is_left_out = (x != X).any(1), ~model.kept(len(x))
    assert not (is_left_out & ~is_spoilt).any()
    assert is_left_out.sum() >= 0.9 * is_spoilt.sum()
    assert worst_recovery(model(X), SOURCES) > 0.99


def test_several_bursts_do_not_hide_each_other():
    x = X.clone()
    for number, size in enumerate([15, 40, 40, 1000, 15]):
        x[700 * number : 700 * number + 60] = size * noise(60, 6, seed=number)
    assert [(round(start, -1), reason) for start, _, reason in found(x)] == [(700 * n, "wild") for n in range(5)]


def bumps(times, height, width, n_rows=4000):
    return height * np.exp(-(((np.arange(n_rows)[:, None] - np.array(times)) / width) ** 2)).sum(1)


@pytest.mark.parametrize("height", [10, 50, 1000])
def test_blinks_and_heartbeats_stay_in(height):
    sources, beats = SOURCES.numpy().copy(), np.arange(40, 4000, 110)
    sources[:, 0] += bumps([500, 1300, 2900, 3500], height, 15)
    for number in (1, 2, 3):  # a heart's field turns during a beat
        sources[:, number] += bumps(beats + 3 * number, height, 3)
    assert found(mixed(sources)[0]) == []


def test_a_single_blink_stays_in():
    sources = SOURCES.numpy().copy()
    sources[:, 0] += bumps([500], 40, 15)
    assert found(mixed(sources)[0]) == []


@pytest.mark.parametrize("n_sources", [2, 3, 8, 40])
@pytest.mark.parametrize("background", [0, 1e-7, 1e-2])
@pytest.mark.parametrize("share", [0.003, 0.05])
def test_sparse_sources_stay_in(n_sources, background, share):
    rng, size = np.random.default_rng(0), (5000, n_sources)
    sources = rng.normal(size=size) * (rng.random(size) < share) + background * rng.normal(size=size)
    assert found(mixed(sources)[0]) == []


def test_heavy_tails_square_waves_patches_and_rare_topics_stay_in():
    rng, time = np.random.default_rng(0), np.arange(5000)[:, None]
    classes = np.repeat(np.arange(5), [2000, 1500, 400, 97, 3])
    documents = np.eye(12)[classes] + 0.01 * rng.normal(size=(4000, 12))
    tables = [rng.laplace(size=(5000, 4)) ** 3, np.sign(np.sin(time / [30, 47, 71])), np.sin(time / [300, 470])]
    for x in [*(mixed(sources)[0] for sources in tables), patches(), documents]:
        assert found(x) == []


def test_a_flat_stretch_is_found_also_behind_a_filter():
    x = spoilt(slice(3000, None), 0)
    assert found(x) == [(3000, 4000, "flat")]
    assert found(torchml.HighPass(1, rate=100)(x + 7)) == [(pytest.approx(3000, abs=20), 4000, "flat")]


@pytest.mark.parametrize("scale", [1e-13, 1e13])
def test_units_seeds_and_blocks_do_not_matter(scale):
    x = spoilt(slice(90, 130), 0, x=spoilt(slice(2000, 2150), 50 * noise(150, 6)))
    other = Data.of(scale * (x + 100)).seeded(5).in_batches(100)
    assert screen(other) == found(x) == [(90, 130, "flat"), (2000, 2150, "wild")]


@given(st.lists(st.booleans(), min_size=1, max_size=30))
def test_runs_and_masks_are_inverses(flags):
    mask = torch.tensor(flags)
    assert covered(*runs(mask), len(mask)).equal(mask)


@pytest.mark.filterwarnings("ignore:the ICA left out")
def test_a_real_eeg_keeps_its_blinks_and_loses_a_wild_row(real_data):
    x = torch.tensor(np.load(real_data / "signals/eeg.npy"))
    assert found(x) == found(torchml.HighPass(1, rate=128)(x)) == []
    model = fitted(torchml.FastICA(), spoilt(9000, 2.0**31 - 1, x=x))
    assert len(model.unmixing) == 32 and model.left_out == [(9000, 9001, "wild")]
    heart = np.loadtxt(real_data / "signals/foetal_ecg.csv", delimiter=",", skiprows=1)
    assert outside(screen(Data.of(heart)), len(heart)).all()
