import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import torchml
from tests.harness import NumericContract
from torchml import Forecaster
from torchml.forecast.backtest import backtest
from torchml.forecast.cycles import find_periods
from torchml.forecast.dedicated.windows import ridge


def henon(n):
    x = [0.1, 0.1]
    for _ in range(n):
        x.append(1 - 1.4 * x[-1] ** 2 + 0.3 * x[-2])
    return torch.tensor(x[2:], dtype=torch.float64)


def noise(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def quick(horizon=1, **options):
    return Forecaster(horizon, **{"window": 2, "units": 16, "leak": 1} | options)


def fitted_on(model):
    return lambda past: torchml.fit(model, past)


class TestForecaster(NumericContract):
    method = "forecast"
    tolerance = 0.02

    def make(self):
        return quick(2, units=9, strategy="direct")

    def inputs(self):
        return (henon(300) + 0.01 * noise(300)).float()[:, None]

    def in_clean_units(self, answer, scale, offset):
        return (answer.double() - offset) / scale

    def rows(self):
        return self.x[-self.model.span :]


def test_twenty_ones():
    model = torchml.fit(Forecaster(3), [1.0] * 20)
    assert model.forecast([1.0] * 20).tolist() == pytest.approx([1, 1, 1])


@pytest.mark.parametrize("at", [0, 30, 59])
def test_one_spike_among_zeros(at):
    series = torch.zeros(60).index_fill(0, torch.tensor(at), 1)
    model = torchml.fit(Forecaster(4), series)
    assert (model.forecast(series).abs() < 3).all() and torch.stack(model.interval(series)).isfinite().all()


def test_a_straight_trend_continues_and_one_dimension_is_one_series():
    series = 3 + 0.5 * np.arange(250)
    forecast = torchml.fit(Forecaster(20), series).forecast(series)
    np.testing.assert_allclose(forecast, 3 + 0.5 * np.arange(250, 270), rtol=1e-5)


def test_a_trend_with_two_cycles_and_noise():
    t = torch.arange(24 * 7 * 6 + 24.0).double()
    clean = t / 100 + (t * torch.pi / 12).sin() + (t // 24 % 7 > 4)
    series = (clean + 0.05 * noise(len(t)))[:-24]
    model = torchml.fit(Forecaster(24, n_maps=0), series)
    assert model.cycles == [24, 168] and (model.forecast(series) - clean[-24:]).abs().mean() < 0.08


@pytest.mark.parametrize("period", [7, 12, 50])
def test_a_cycle_is_found_and_none_is_invented(period):
    walk = noise(1000).cumsum(0) / 10
    assert find_periods(walk + (torch.arange(1000) * 2 * torch.pi / period).sin()) == [period]
    assert find_periods(walk) == find_periods(noise(1000)) == []


def test_the_dedicated_maps_alone_need_a_length_and_say_which():
    with pytest.raises(ValueError, match="at least 48 steps"):
        torchml.fit(Forecaster(24, robust=False), noise(30))
    model = torchml.fit(quick(robust=False), henon(200))
    with pytest.raises(ValueError, match=f"last {model.span} steps"):
        model.forecast(henon(3))


def test_a_warm_start_and_overflowing_values_are_errors():
    model = torchml.fit(Forecaster(2), noise(30))
    with pytest.raises(ValueError, match="warm"):
        torchml.fit(model, noise(30), warm_start=True)
    with pytest.raises(ValueError, match="large"):
        torchml.fit(model, noise(30) * 1e200)


@pytest.mark.parametrize(("model", "gain"), [(Forecaster(), 1000), (Forecaster.paper(window=2, step=1), 5)])
def test_local_models_learn_what_a_linear_one_cannot(model, gain):
    result = backtest(fitted_on(model), henon(600)).scores()
    linear = backtest(fitted_on(Forecaster(n_maps=0)), henon(600)).scores()
    assert gain * result["forecast"]["rmse"] < linear["forecast"]["rmse"]


def test_one_unit_is_a_least_squares_autoregression():
    series = noise(300).cumsum(0)
    model = torchml.fit(Forecaster.paper(window=3, units=1, leak=1, step=1), series)
    windows = np.column_stack([series.unfold(0, 3, 1), np.ones(298)])
    expected = windows[-1] @ np.linalg.lstsq(windows[:-1], series[3:].numpy())[0]
    assert model.forecast(series).item() == pytest.approx(expected, rel=1e-6)


def test_another_series_is_used_when_it_helps():
    leader = noise(400)
    both = torch.stack([leader.roll(1), leader], dim=1)
    forecast = torchml.fit(quick(), both).forecast(both)
    assert forecast.shape == (1, 2) and forecast[0, 0].item() == pytest.approx(leader[-1].item(), abs=0.02)


def test_intervals_cover_what_they_promise():
    series = torch.nn.functional.conv1d(noise(1, 6000), 0.8 ** torch.arange(30.0).double().flip(0)[None, None])[0]
    result = backtest(fitted_on(quick(4, units=4)), series, start=3000)
    assert 0.87 < result.scores()["coverage"] < 0.93
    assert ((result.upper - result.lower).diff(dim=1) >= 0).all()


def test_a_backtest_cannot_see_the_future():
    series = henon(400) + 0.02 * noise(400)
    changed = torch.cat([series[:370], 5 + noise(30)])
    results = [backtest(fitted_on(quick(3, units=4)), each, start=300, refits=2) for each in (series, changed)]
    before = results[0].origins <= 370
    for name in ("forecast", "lower", "upper", "autoregression", "seasonal_naive"):
        first, second = (getattr(result, name) for result in results)
        assert first[before].equal(second[before]) and not first[~before].equal(second[~before])


@given(st.integers(0, 999), st.floats(1e-3, 10))
def test_ridge_solves_each_folds_normal_equations(seed, penalty):
    x, y, weights = noise(40, 3, seed=seed), noise(1, 40, 2, seed=seed + 1), noise(40, seed=seed + 2).abs()
    solutions = ridge(x, y, weights, [10, 40], x.new_full((1, 3), penalty))
    for n, (solution,) in zip([10, 40], solutions, strict=True):
        gradient = x[:n].T @ (weights[:n, None] * (x[:n] @ solution - y[0, :n])) + penalty * solution
        assert gradient.abs().max() < 1e-9
