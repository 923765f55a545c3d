from functools import partial

import pytest
import timm
import torch

from examples import activations, som_autoencoder, through_ica

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def _own_randomness(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def test_the_autoencoder_uses_an_ordered_map():
    found = som_autoencoder.main()
    assert found["units in use"] >= 0.9 and found["topographic error"] < 0.1 and found["variance left"] < 0.5


def test_independent_activations_are_sparser_than_principal_ones(monkeypatch):
    untrained = partial(timm.create_model, pretrained=False)  # a test downloads nothing
    monkeypatch.setattr(timm, "create_model", lambda name, **_: untrained(name))
    found = activations.main()
    assert found["kurtosis of sources"] > found["kurtosis of principal components"]


def test_an_encoder_learns_through_the_ica():
    found = through_ica.main()
    assert found["before"] < 0.8 and found["after"] > 0.9
