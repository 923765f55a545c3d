"""What holds between any learner, its inputs, the stages around it and the caller's torch settings."""

import copy
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_lightning import Callback
from torch import nn
from torch.utils.data import DataLoader, Subset, TensorDataset

import torchml
from tests.harness import assert_same_state
from tests.ica.signals import mixture
from torchml import InputError, fit
from torchml.data import Data

pytestmark = pytest.mark.filterwarnings("ignore:.*did not converge")
X = mixture("lleu", 1200)[0]
FRAME = pd.DataFrame(X.numpy() * np.float32([1, 3, 9, 27]), columns=list("abcd"))
REORDERED = FRAME[list("dbca")]
CLASSES = (X[:, 0] > X[:, 0].median()).long()


def som():
    return torchml.SOM((4, 4), epochs=4)


# Other stages


def test_other_stages_run_as_in_eval_and_get_their_mode_back():
    model = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(0.5).eval(), nn.Dropout(0.5), torchml.Whitening())
    fit(model, X)
    assert [stage.training for stage in model[:3]] == [True, False, True]
    assert model[0].num_batches_tracked == 0
    torch.testing.assert_close(model.eval()(X).T.cov(correction=0), torch.eye(4), atol=1e-4, rtol=0)


def test_a_stage_with_an_endless_memory_sees_whole_sequences():
    def fitted(batch_size):
        model = nn.Sequential(torchml.RecursiveSOM((2, 2), epochs=1), torchml.Whitening(2))
        return fit(model, X[:150], batch_size=batch_size)

    model = fitted(batch_size=20)
    torch.testing.assert_close(model[1].mean, model[0](X[:150]).mean(0))
    torch.testing.assert_close(model[1].mean, fitted(batch_size=None)[1].mean)


def test_nan_that_a_stage_hands_on_or_makes_is_named():
    gappy = X.clone()
    gappy[7, 0] = torch.nan
    with pytest.raises(InputError, match=r"row 7.*NaN"):
        fit(nn.Sequential(torchml.FeatureSelector(chosen=[0, 1]), torchml.FuzzyARTMAP()), gappy, labels=CLASSES)
    fit(nn.Sequential(torchml.FeatureSelector(chosen=[1, 2]), torchml.Whitening()), gappy)
    with pytest.raises(InputError, match="infinite"):
        fit(nn.Sequential(nn.Threshold(0, torch.inf), torchml.Whitening()), X)


@pytest.mark.parametrize("batch_size", [None, 7])
def test_pictures_become_rows_by_dim_or_by_earlier_stages(batch_size, monkeypatch):
    monkeypatch.setattr("torchml.sources.PICTURE_BLOCK", 500)
    maps = X.view(40, 5, 6, 4).movedim(-1, 1)
    assert_same_state(fit(som(), maps, dim=1, batch_size=batch_size), fit(som(), X, batch_size=batch_size and 210))
    loader = DataLoader(TensorDataset(maps, CLASSES[:40]), batch_size=16)
    network = fit(nn.Sequential(nn.Conv2d(4, 3, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten(), torchml.Whitening()), loader)
    torch.testing.assert_close(network(maps).T.cov(correction=0), torch.eye(3), atol=1e-3, rtol=0)
    with pytest.raises(InputError, match="dim"):
        fit(torchml.Whitening(), maps)
    with pytest.raises(InputError, match="dim must be from 1 to 3"):
        fit(torchml.Whitening(), maps, dim=4)


# Columns


@pytest.mark.parametrize("first", [torchml.HighPass(1, 100), nn.Linear(4, 2), torchml.Whitening()])
def test_columns_are_matched_by_name_through_any_first_stage(first):
    model = fit(torchml.Pipeline(first, som()), FRAME)
    assert model.predict(REORDERED).equal(model.predict(FRAME))
    with pytest.raises(InputError, match=r"lacks \['a'\]"):
        model.predict(FRAME.drop(columns="a"))


def test_a_saved_sequential_keeps_its_columns(tmp_path):
    torchml.save(fit(nn.Sequential(torchml.HighPass(1, 100), som()), FRAME), tmp_path / "model.safetensors")
    model = torchml.load(tmp_path / "model.safetensors")
    assert model.predict(REORDERED).equal(model.predict(FRAME))


@pytest.mark.parametrize("make", [som, torchml.NaturalGradientICA])
def test_columns_are_matched_by_name_in_a_stream(make):
    in_order = make().partial_fit(FRAME[:600]).partial_fit(FRAME[600:])
    assert_same_state(make().partial_fit(FRAME[:600]).partial_fit(REORDERED[600:]), in_order)


def test_columns_are_matched_by_name_among_sequences():
    assert_same_state(fit(som(), [FRAME[:600], REORDERED[600:]]), fit(som(), [FRAME[:600], FRAME[600:]]))


# Loaders and other containers


def test_labels_come_from_a_shuffled_loader():
    loader = DataLoader(TensorDataset(X, CLASSES), batch_size=64, shuffle=True)
    assert (fit(torchml.FuzzyARTMAP(), loader).predict(X) == CLASSES).float().mean() > 0.9
    assert (fit(som(), loader).classify(X) == CLASSES.numpy()).mean() > 0.7
    for name in ("labels", "weights"):
        with pytest.raises(InputError, match="may not keep its rows in the order"):
            fit(som(), loader, **{name: CLASSES})


def test_labels_can_stand_beside_a_loader_that_keeps_its_order():
    assert fit(som(), DataLoader(TensorDataset(X), batch_size=64), labels=CLASSES).classes == [0, 1]


def test_a_loaders_regression_targets_are_not_taken_for_classes():
    assert fit(som(), DataLoader(TensorDataset(X, X[:, 0]), batch_size=64)).classes == []


def test_a_bare_dataset_and_batches_of_one_entry_work():
    expected = fit(som(), X)
    assert_same_state(fit(som(), Subset(TensorDataset(X), range(len(X)))), expected)
    assert_same_state(fit(som(), DataLoader([{"x": row} for row in X], batch_size=500)), expected)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        (DataLoader([{"x": X[0], "y": 1}]), "collate_fn"),
        ({"x": X}, "not a dict"),
        (iter(X), "must be a tensor"),
        ([[1.0, 2.0], [3.0]], "different lengths"),
    ],
)
def test_other_containers_say_what_to_pass(inputs, words):
    with pytest.raises(InputError, match=words):
        fit(som(), inputs)


def test_an_array_given_to_forward_says_what_to_pass():
    model = fit(torchml.Pipeline(torchml.HighPass(1, 100), torchml.FastICA()), X)
    for call in model, model[1], lambda x: model[1].remove(x, [0]):
        with pytest.raises(InputError, match=r"torch.as_tensor\(x\)"):
            call(X.numpy())


@pytest.mark.parametrize(
    "container",
    [
        np.int32,
        np.int64,
        np.uint32,
        torch.tensor,
        pd.DataFrame,
        lambda rows: pd.DataFrame(rows, dtype="Int64"),
        lambda rows: DataLoader(torch.tensor(rows), batch_size=3),
    ],
)
def test_large_whole_numbers_lose_no_precision(container):
    rows = [[1_700_000_000 + step] for step in range(4)]
    assert Data.of(container(rows))[:].tolist() == rows
    assert len(fit(torchml.SOM(4, final_radius=0.1), container(rows)).predict(container(rows)).unique()) == 4


@pytest.mark.parametrize("make", [som, torchml.FastICA, torchml.LMICA, torchml.Forecaster, torchml.Whitening])
@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_values_beyond_arithmetic_are_an_error(make, scale):
    with pytest.raises(InputError, match="rescale"):
        fit(make(), X.double() * scale)


# The model as it was


class Raises(Callback):
    def __init__(self, error):
        self.error = error

    def on_train_batch_end(self, trainer, *_):
        if trainer.global_step == 2:
            raise self.error


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
@pytest.mark.parametrize("make", [som, torchml.FastICA, lambda: torchml.LMICA(4)])
def test_a_refit_that_does_not_end_leaves_the_model_and_its_parameters(make, error):
    model = fit(make(), FRAME).requires_grad_()
    before, parameters = copy.deepcopy(model), list(model.parameters())
    with pytest.raises(error):
        fit(model, X[:, :3].double(), callbacks=Raises(error))
    assert_same_state(model, before)
    assert all(now is then and now.requires_grad for now, then in zip(model.parameters(), parameters, strict=True))


def test_making_a_training_leaves_the_model():
    model = fit(som(), X)
    before = copy.deepcopy(model)
    torchml.Training(model, X[:, :2])
    assert_same_state(model, before)


@pytest.mark.parametrize("devices", [1, 2])
def test_a_model_that_was_open_to_fine_tuning_stays_so(devices):
    model = fit(fit(torchml.LMICA(3), X).requires_grad_(), X, accelerator="cpu", devices=devices)
    assert all(parameter.requires_grad for parameter in model.parameters())


def test_options_that_would_be_ignored_are_errors():
    with pytest.raises(InputError, match="does not use labels"):
        fit(torchml.FastICA(), X, labels=CLASSES)
    with pytest.raises(InputError, match="drop warm_start"):
        fit(fit(torchml.Forecaster.paper(1, units=1, window=2, leak=1.0), X[:200, 0]), X[:200, 0], warm_start=True)


# The caller's settings


@contextmanager
def default_float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@contextmanager
def rounded_products():
    torch.set_float32_matmul_precision("medium")
    try:
        yield
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")


SETTINGS = [torch.inference_mode, default_float64, lambda: torch.autocast("cpu"), rounded_products]


@pytest.mark.parametrize("setting", SETTINGS, ids=["inference", "float64", "autocast", "rounded"])
@pytest.mark.parametrize("make", [som, torchml.NaturalGradientICA])
def test_the_callers_settings_do_not_change_a_fit_or_a_stream(make, setting):
    with setting():
        x = X.clone()
        fitted, streamed = fit(make(), x), make().partial_fit(x[:600]).partial_fit(x[600:])
    assert_same_state(fitted, fit(make(), X))
    assert_same_state(streamed, make().partial_fit(X[:600]).partial_fit(X[600:]))
    fitted.requires_grad_()(X).sum().backward()  # its tensors are ordinary ones


@pytest.mark.parametrize("setting", SETTINGS, ids=["inference", "float64", "autocast", "rounded"])
def test_the_callers_settings_do_not_change_an_answer(setting):
    recurrent, forecaster = fit(torchml.RecurrentSOM((4, 4), epochs=2), X), small_forecaster()
    with setting():
        winners, forecast = recurrent.predict(X), forecaster.forecast(X[:30, 0])
    assert winners.equal(recurrent.predict(X)) and forecast.equal(forecaster.forecast(X[:30, 0]))


@cache
def small_forecaster():
    return fit(torchml.Forecaster(1, periods=[4]), X[:30, 0])


def test_an_empty_tensor_takes_the_type_of_the_saved_one():
    saved, loaded = fit(som(), X.double()), som()
    loaded.load_state_dict(saved.state_dict())
    assert saved.first_rows.numel() == 0 and loaded.first_rows.dtype == torch.float64


def test_fits_in_threads_leave_lightnings_logger_as_it_was():
    logger = logging.getLogger("pytorch_lightning")
    before, expected = (logger.level, logger.propagate, list(logger.handlers)), fit(som(), X)
    with ThreadPoolExecutor(3) as pool:
        for model in pool.map(lambda _: fit(som(), X), range(6)):
            assert_same_state(model, expected)
    assert (logger.level, logger.propagate, logger.handlers) == before


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("n_rows", [8, 2048])
def test_forward_gradients_and_tracing_are_right_at_every_size(n_rows):
    x, direction = torch.rand(2, n_rows, 64, generator=torch.Generator().manual_seed(0))
    model = fit(torchml.Whitening(), torch.rand(500, 64, generator=torch.Generator().manual_seed(1)))
    with torch.no_grad():
        _, derivative = torch.func.jvp(model, (x,), (direction,))
        traced = torch.jit.trace(model, x)
        torch.testing.assert_close(derivative, direction @ model.matrix.T, atol=1e-4, rtol=0)
        torch.testing.assert_close(traced(direction[:5]), model(direction[:5]), atol=1e-4, rtol=0)
        torch.testing.assert_close(torch.vmap(model)(x.expand(2, -1, -1))[1], model(x), atol=1e-4, rtol=0)
