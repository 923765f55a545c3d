import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.overrides import TorchFunctionMode

import torchml
from tests.fake_cuda import fake_cuda
from torchml import Forecaster
from torchml.forecast import fitting
from torchml.forecast.backtest import backtest
from torchml.forecast.history import History
from torchml.forecast.shared import Lessons, robust_ridge
from torchml.forecast.smoothing import LEVEL_RATES, TRENDS, Smoothers

HORIZON = 4


def fitted(model, data):
    return model.fit_to(model.read(data))


def products(n_series, seed=0):
    """Series of all scales and lengths that follow one noisy, bent rule, which no linear model can learn."""
    random, series = np.random.default_rng(seed), []
    for _ in range(n_series):
        x = [random.uniform(0.1, 0.9)]
        for _ in range(random.integers(40, 80)):
            x.append(3.9 * x[-1] * (1 - x[-1]))
        series.append((5 + np.array(x) + random.normal(0, 0.005, len(x))) * 10 ** random.uniform(-3, 6))
    return [x[:-HORIZON] for x in series], np.stack([x[-HORIZON:] for x in series])


@pytest.fixture(scope="module")
def model():
    return fitted(Forecaster(HORIZON, periods=()), products(100)[0])


def test_the_shared_maps_help_on_series_that_they_have_not_seen(model):
    histories, truth = products(300, seed=1)

    def error(forecast):
        return np.mean(np.abs(forecast.numpy() / truth - 1))

    outlook = model.outlook(histories)
    without_maps = fitted(Forecaster(HORIZON, periods=(), n_maps=0), products(100)[0]).forecast(histories)
    assert outlook.forecast.shape == (300, HORIZON) and model.designs
    assert error(outlook.forecast) < 0.9 * error(without_maps)
    assert 0.85 < np.mean((outlook.lower.numpy() <= truth) & (truth <= outlook.upper.numpy())) < 0.94


@given(st.integers(0, 999), st.sampled_from([1e-9, 1, 1e12]))
def test_a_forecast_depends_on_neither_its_units_nor_its_neighbours(model, seed, scale):
    histories, _ = products(3, seed)
    histories[1] = histories[1][: 1 + seed % 30]
    together = torch.stack(model.outlook(histories))[:, 1]
    torch.testing.assert_close(torch.stack(model.outlook(histories[1] * scale)) / scale, together, rtol=1e-5, atol=0)


def test_a_shared_model_is_saved_traceable_and_differentiable(model, tmp_path):
    x = torch.tensor(products(1)[0][0])[:, None]
    x = x / x.mean()
    torchml.save(model, tmp_path / "model.safetensors")
    torch.testing.assert_close(torchml.load(tmp_path / "model.safetensors")(x), model(x))
    assert copy.deepcopy(model).to("meta")(x.to("meta")).is_meta
    assert torch.autograd.gradcheck(copy.deepcopy(model), x.requires_grad_(), fast_mode=True)


class Counter(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.operations = self.reads = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.operations += 1
        self.reads += function.__name__ in ("item", "tolist", "__bool__", "__int__", "__float__", "nonzero", "cpu")
        return function(*args, **kwargs or {})


def test_more_series_take_no_more_operations_on_a_gpu(monkeypatch):
    monkeypatch.setattr(fitting, "MOST_LESSONS", 1000)

    def counts(n_series):
        model = Forecaster(HORIZON, periods=4, units=4)
        data = model.read(products(n_series)[0])
        with fake_cuda() as device, Counter() as counter:
            model.fit_to(data.to(device)).outlook(data)
            assert all(tensor.is_cuda for tensor in model.state_dict().values())
        return np.array([counter.operations, counter.reads])

    assert (counts(600) <= 1.02 * counts(60)).all()


def test_a_backtest_of_many_series_hands_over_only_their_past(model):
    histories, handed = products(5)[0], []
    result = backtest(lambda past: handed.extend(past) or model, histories, start=-6)
    assert [len(past) for past in handed] == [len(history) - 6 for history in histories]
    run, origin = int(result.runs[7]), int(result.origins[7])
    torch.testing.assert_close(result.forecast[7, :, 0], model.forecast(histories[run][:origin]))
    assert result.truth[7, 0, 0] == histories[run][origin]


def test_the_smoothers_forecast_as_the_recursion_of_exponential_smoothing_does():
    x = torch.tensor(np.random.default_rng(0).normal(size=129).cumsum())
    smoothers, setting = Smoothers([], 1), LEVEL_RATES.index(0.4)
    level = x[0].clone()
    for value in x[1:]:
        level += 0.4 * (value - level)
    move = smoothers.whiten[setting] @ x.diff().flip(0) @ smoothers.ahead[setting]
    assert TRENDS[0] == (0, 0, 0) and (x[-1] + move).item() == pytest.approx(level.item(), abs=1e-9)


def test_the_smoothers_know_the_spread_of_a_random_walk():
    walks = torch.tensor(np.random.default_rng(0).normal(size=(50, 120)).cumsum(1))
    deviation = Smoothers([], 9)(History(walks, walks.isfinite())).deviation.mean(0)
    torch.testing.assert_close(deviation, torch.arange(1.0, 10).double().sqrt(), rtol=0.15, atol=0)


def test_the_robust_ridge_reaches_a_stationary_point():
    random = np.random.default_rng(0)
    x, noise, weights = (torch.tensor(random.standard_t(2, (200, 3))) for _ in range(3))
    lessons = Lessons(x, x + noise, (weights > -1).double(), torch.full((200, 1), 0.3))
    solution = robust_ridge(lessons, 2.0, n_steps=80)
    errors = lessons.targets - x @ solution
    assert (x.T @ (lessons.weights * errors / (errors.abs() + 0.3)) - 2 * solution).abs().max() < 1e-3


def test_a_discontinued_product_does_not_spoil_the_others():
    time = np.arange(130)
    rates = np.linspace(50, 400, 20)[:, None] * (1 + 0.5 * np.sin(time * np.pi / 6))
    rates[0, 40:] = 0  # its last years still show a season
    sales = torch.tensor(np.random.default_rng(0).poisson(rates), dtype=torch.float64)
    past, truth = sales[:, :-HORIZON], sales[:, -HORIZON:]
    model = fitted(Forecaster(HORIZON, periods=(4, 36), n_maps=0), list(past))
    forecast, lower, upper = model.outlook(list(past))
    assert (forecast - truth).abs().mean() < 1.3 * (torch.tensor(rates[:, -HORIZON:]) - truth).abs().mean()
    assert (lower[0] == 0).all() and (upper[0] < 1).all()
