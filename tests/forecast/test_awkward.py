"""Series as they really come: with outliers, shifts, few values, zeros and days off."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from torchml import Forecaster
from torchml.forecast.backtest import backtest
from torchml.forecast.cycles import choose_periods, find_periods

WEEK = np.array([53.0, 54, 55, 54, 53, 42, 39])
NEXT_WEEK = np.roll(WEEK, -1)
YEAR = np.array([80.0, 78, 90, 95, 98, 112, 120, 114, 102, 106, 138, 220])


def fitted(history, horizon, **options):
    model = Forecaster(horizon, **options)
    return model.fit_to(model.read(history))


def outlook(model, history, **options):
    return [each.numpy().squeeze() for each in model.outlook(history, **options)]


def days(n=400, seed=0):
    return np.resize(WEEK, n) + np.random.default_rng(seed).normal(size=n)


@pytest.fixture(scope="module")
def weekly():
    return fitted(days(), 7)


@pytest.mark.parametrize("at", [397, 399])
def test_an_outlier_is_reported_and_the_last_value_may_be_a_shift(at):
    history = days()
    history[at] = 500
    model = fitted(history, 7, n_maps=0)
    forecast, lower, upper = outlook(model, history)
    np.testing.assert_allclose(forecast, NEXT_WEEK, atol=2)
    assert model.accidents(history).outliers[:, 0].nonzero().tolist() == [[at]]
    assert (lower > NEXT_WEEK - 5).all() and (upper > 480 if at == 399 else upper < NEXT_WEEK + 5).all()


@pytest.mark.parametrize(("n_steps", "before", "after"), [(5, 0, 100), (40, 100, 0)])
def test_a_level_shift_is_followed_with_a_narrow_interval(n_steps, before, after):
    history = days() + np.where(np.arange(400) < 400 - n_steps, before, after)
    model = fitted(history, 7, n_maps=0)
    forecast, lower, upper = outlook(model, history)
    np.testing.assert_allclose(forecast, NEXT_WEEK + after, atol=3)
    assert (upper - lower).max() < 8 and model.accidents(history).shifts[:, 0].nonzero().tolist() == [[400 - n_steps]]


@given(st.integers(200, 398), st.sampled_from([-1e9, -300, 400, 1e4, 1e30]), st.sampled_from([1, 2]))
def test_no_glitch_after_training_moves_a_forecast(weekly, at, value, width):
    history = days(seed=1)
    history[at - width + 1 : at + 1] = value
    np.testing.assert_allclose(weekly.forecast(history), NEXT_WEEK, atol=2.5)


def test_a_model_of_one_series_forecasts_another_of_any_scale_and_length(weekly):
    np.testing.assert_allclose(weekly.forecast(1000 * days(36, seed=1)), 1000 * NEXT_WEEK, atol=3000)


def test_gaps_are_filled_along_the_cycle(weekly):
    history = days(seed=1)
    history[[*range(370, 385), 397, 398, 399]] = np.nan
    np.testing.assert_allclose(weekly.forecast(history), NEXT_WEEK, atol=2.5)
    with pytest.raises(ValueError, match="history 1 has no value"):
        weekly.forecast([history, np.full(9, np.nan)])


def test_an_interval_widens_after_a_surprise(weekly):
    calm, restless = days(seed=1), days(seed=1)
    restless[-4:] += [5, -5, 5, -5]
    (_, lower, upper), (_, wider_lower, wider_upper) = outlook(weekly, calm), outlook(weekly, restless)
    assert (wider_upper - wider_lower > 1.15 * (upper - lower)).all()


def test_an_interval_is_skewed_where_the_errors_are():
    series = list(100 + np.random.default_rng(0).exponential(size=(60, 60)))
    forecast, lower, upper = outlook(fitted(series, 1), series)
    assert np.mean(upper - forecast) > 1.5 * np.mean(forecast - lower)


RUNNING_TOTAL = np.r_[np.random.default_rng(0).poisson(20, 199).cumsum(), 0.0]
CURVES = [RUNNING_TOTAL, np.geomspace(1e-26, 7.5e5, 200), 7.5e5 / (1 + np.exp(-np.linspace(-73, 8, 200)))]


@pytest.mark.parametrize("history", CURVES)
def test_a_forecast_stays_near_the_data(history):
    forecast = fitted(history, 7).forecast(history).numpy()
    assert (0.9 * history.max() < forecast).all() and (forecast < 2.1 * history.max()).all()


@pytest.mark.parametrize("at", [[397], [395], [300, 340], [390, 391, 392]])
def test_outliers_feign_no_cycle(at):
    history = days()
    history[at] = 500
    assert find_periods(torch.tensor(history)) == [7]


def test_a_sharp_peak_that_recurs_is_a_cycle():
    history = np.random.default_rng(0).normal(size=400) + 500 * (np.arange(400) % 40 == 5)
    assert find_periods(torch.tensor(history)) == [40]
    assert not fitted(history[:140], 7, periods=40).accidents(history).outliers.any()


def test_noise_does_not_overrule_the_calendar():
    noise = torch.tensor(np.random.default_rng(0).normal(size=(60, 110)))
    assert all(choose_periods(each, [7]) == [7] for each in noise)


@pytest.mark.parametrize("usual", [np.array([10.0, 11, 9, 10, 10, 11, 10]), np.resize([0.0, 0, 1, 0, 0, 0, 2, 0], 99)])
@pytest.mark.parametrize("periods", [None, 7])
def test_a_gross_value_is_set_aside_in_a_short_or_sparse_series(usual, periods):
    history = usual.copy()
    history[-3] = 99_999
    model = fitted(history, 7, periods=periods)
    assert outlook(model, history)[2].max() < 3 * usual.max()
    assert model.accidents(history).outliers[:, 0].nonzero().tolist() == [[len(usual) - 3]]


@pytest.mark.parametrize("latest", [[50], [50, 0], [53, 49, 48], []])
def test_an_interval_stays_near_the_data_after_a_flat_stretch(latest):
    history = np.r_[np.zeros(60), latest]
    forecast, _, upper = outlook(fitted(history, 7, periods=7), history)
    assert forecast.max() <= 1.2 * history.max() + 1e-20 and upper.max() <= 4 * history.max() + 1e-20


def test_still_series_do_not_narrow_the_intervals_of_the_others():
    noisy = list(np.random.default_rng(0).normal(100, 1, (8, 80)))
    _, lower, upper = outlook(fitted(noisy + [np.zeros(80), np.full(80, 5.0)] * 8, 1), noisy)
    assert np.mean(upper - lower) == pytest.approx(2 * 1.645, rel=0.25)


def test_a_level_that_is_two_values_old_may_be_taken_back():
    history = days(120)
    history[-2:] += 1000
    forecast, lower, _ = outlook(fitted(history, 7), history)
    assert forecast.min() > 1000 and lower.max() < 60


def test_an_input_far_beyond_its_past_does_not_blow_the_forecast_up():
    random = np.random.default_rng(0)
    budget = random.choice([2, 2.5, 3], 100)
    history = np.stack([np.exp(2 * budget + random.normal(0, 0.02, 100)), budget], 1)
    forecast = fitted(history, 2, known_inputs=1).forecast(history, future=np.array([[3.0], [250]]))
    assert forecast[0] < forecast[1] < 10 * forecast[0]


def months(n):
    return np.resize(YEAR, n) + np.random.default_rng(0).normal(0, 4, n)


def test_two_years_show_their_cycle():
    np.testing.assert_allclose(fitted(months(24), 12, periods=12).forecast(months(24)), YEAR, rtol=0.12)


def test_the_seasonal_naive_forecast_of_a_short_series_is_seasonal():
    series = months(36)
    result = backtest(lambda past: fitted(past, 12, periods=12), series, start=24, stride=12)
    assert result.scores()["seasonal_naive"]["mae"] == pytest.approx(np.abs(series[24:] - series[12:24]).mean())


def test_a_seasonal_product_has_its_season_and_its_closed_days_a_year_ahead():
    day = np.arange(730 + 350)
    rate = np.where(day % 7 == 1, 0, 70 * np.clip(0.25 + 0.75 * np.sin(2 * np.pi * day / 365.25), 0.01, None))
    sales = np.random.default_rng(0).poisson(rate).astype(float)
    forecast, lower, upper = outlook(fitted(sales[:730], 350, periods=(7, 365.25), n_maps=0), sales[:730])
    assert forecast[90:120].mean() == pytest.approx(rate[820:850].mean(), rel=0.15)
    assert (forecast[rate[730:] == 0] == 0).all() and lower.min() == 0
    assert np.mean((lower <= sales[730:]) & (sales[730:] <= upper)) > 0.8  # one path, whose errors go together


def test_counts_stay_at_zero_or_above_and_other_series_need_not():
    counts = np.random.default_rng(0).poisson(np.linspace(100, 3, 200)).astype(float)
    forecast, lower, upper = outlook(fitted(counts, 30), counts)
    assert forecast.min() == lower.min() == 0 and upper.min() > 1
    assert fitted(counts - 20, 30).forecast(counts - 20).max() < -10


def test_rare_sales_are_forecast_by_their_mean_and_not_their_median():
    random = np.random.default_rng(0)
    series = list(4.0 * (random.random((40, 120)) < 0.25))
    assert fitted(series, 7).forecast(series).mean().item() == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("n_values", [1, 2, 3, 8])
def test_a_few_values_give_a_forecast_with_a_wide_interval(n_values):
    history = np.array([10.0, 12, 15, 14, 18, 21, 20, 25])[:n_values]
    forecast, lower, upper = outlook(fitted(history, 4), history)
    assert (np.abs(forecast - history[-1]) < 10).all() and (upper - lower > 4).all()


@pytest.mark.parametrize("multiplies", [False, True])
def test_a_promotion_is_learned_from_all_products_and_placed_in_the_future(multiplies):
    random = np.random.default_rng(0)
    promoted = random.random((8, 107)) < 0.1
    promoted[0, :100] = False  # it has only the others to go by
    promoted[:, 100:] = [0, 0, 1, 0, 0, 1, 0]
    levels = 10 ** random.uniform(0, 3, (8, 1))
    expected = levels * np.resize(WEEK, 107) * (1 + promoted) if multiplies else levels * (50 + 30 * promoted)
    sales = expected + levels * random.normal(size=expected.shape)
    histories = list(np.stack([sales, promoted], 2)[:, :100])
    model = fitted(histories, 7, periods=7, known_inputs=1)
    forecast = model.forecast(histories, future=torch.tensor(promoted[:, 100:, None]).double())
    np.testing.assert_allclose(forecast[..., 0], expected[:, 100:], rtol=0.08)
    with pytest.raises(ValueError, match="give `future`"):
        model.forecast(histories)
