"""Model files and checkpoints of version 0.1.0 open, and answer as they did."""

import json

import numpy as np
import pytest
import torch
from sklearn.metrics import adjusted_rand_score

import torchml
from tests.released.cases import CHECKPOINTS, FILES, MODELS, inputs

ANSWERS = json.loads((FILES / "answers.json").read_text())


def released(name):
    return torchml.load(FILES / "models" / f"{name}.safetensors")


def assert_same_answers(found, expected):
    for question, answer in expected.items():
        if question == "keywords" or np.asarray(answer).dtype.kind != "f":
            assert found[question] == answer, question
        else:
            rounding = 1e-4 * np.nanmax(np.abs(answer))
            np.testing.assert_allclose(found[question], answer, rtol=1e-4, atol=rounding, err_msg=question)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_answers_alike_also_after_it_is_saved_again(name, tmp_path):
    model = released(name)
    if name == "som-random":  # it has equal units; 0.1.0 chose among them by the number of rows, and now the first wins
        first_equal = (model.weights[:, None] == model.weights).all(2).byte().argmax(1)
        ANSWERS[name]["predict"] = first_equal[ANSWERS[name]["predict"]].tolist()
    assert_same_answers(MODELS[name].answers(model), ANSWERS[name])
    torchml.save(model, tmp_path / "again.safetensors")
    assert_same_answers(MODELS[name].answers(torchml.load(tmp_path / "again.safetensors")), ANSWERS[name])


def same_sources(model, other, data):
    n_sources = data.shape[1]
    correlations = torch.cat([model(data), other(data)], dim=1).T.corrcoef()[:n_sources, n_sources:]
    assert correlations.abs().amax(0).min() > 0.99


def as_good_a_map(model, other, data):
    assert model.lattice.shape == other.lattice.shape
    assert model.quantization_error(data) < 1.1 * other.quantization_error(data)


def same_groups(model, other, data):
    assert adjusted_rand_score(model.predict(data), other.predict(data)) > 0.9


def a_forecast_within_the_interval(model, other, data):
    lower, upper = other.interval(data, 0.99)
    assert ((lower < model.forecast(data)) & (model.forecast(data) < upper)).all()


EQUIVALENT = {
    "fastica": same_sources,
    "pipeline-filtered": same_sources,
    "lmica": same_sources,
    "som": as_good_a_map,
    "images": same_groups,
    "forecaster": a_forecast_within_the_interval,
    "text": same_groups,
}


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_checkpoint_resumes_to_a_model_like_the_uninterrupted_one(name):
    case = MODELS[name]
    resumed = case.fit(resume=FILES / "checkpoints" / f"{name}.ckpt")
    EQUIVALENT[name](resumed, released(name), inputs()[case.data])
