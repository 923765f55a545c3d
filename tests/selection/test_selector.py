import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from sklearn.metrics import mutual_info_score
from sklearn.preprocessing import minmax_scale

import torchml
from tests.harness import NumericContract
from tests.tables.inputs import fitted
from torchml.plots.selection import circle_segments
from torchml.selection.comparison import compare
from torchml.selection.loadings import LOADING, largest_loadings

INFORMATIVE = [2, 9, 14]

# Tables 5 and 6 of Wang et al.: the stroke data's shares of variance, and V1 to V18 on the first six components.
SHARES = [0.262, 0.124, 0.112, 0.090, 0.070, 0.062, 0.058, 0.049, 0.042, 0.033, 0.025, 0.024]
LOADINGS = """
     0.098  0.054 -0.083  0.042 -0.038  0.048     0.611 -0.218  0.364  0.584 -0.316  0.024
     0.052  0.362 -0.064 -0.262 -0.741 -0.102     0.520 -0.059 -0.188 -0.252  0.333 -0.410
    -0.054 -0.029  0.179 -0.244 -0.300 -0.023     0.569  0.128 -0.027 -0.499  0.088  0.332
     0.039 -0.116 -0.389  0.090 -0.163 -0.683    -0.035  0.122  0.407 -0.131  0.027 -0.170
     0.017  0.003  0.024 -0.049 -0.050  0.008    -0.011  0.015  0.064 -0.073 -0.066  0.079
     0.006 -0.013 -0.023  0.045  0.114  0.136     0.002 -0.011 -0.023  0.019  0.027  0.026
     0.018 -0.046 -0.054  0.059  0.082  0.142     0.002 -0.015 -0.029  0.020  0.023  0.017
    -0.013  0.011  0.104 -0.072 -0.010 -0.071     0.065  0.064  0.616 -0.217  0.148 -0.328
     0.086  0.870 -0.018  0.355  0.214 -0.083     0.056  0.072 -0.267 -0.013 -0.136  0.216
"""


def three_among_noise(n=500, seed=0, width=18):
    random = np.random.default_rng(seed)
    x, labels = random.normal(size=(n, width)), random.integers(2, size=n)
    x[:, INFORMATIVE] += np.outer(labels, [1.5, -1.2, 1.0])
    return x, labels


class TestFeatureSelector(NumericContract):
    method = "forward"

    def make(self):
        return torchml.FeatureSelector()

    def inputs(self):
        return torch.tensor(three_among_noise()[0]).float()

    def options(self):
        return {"labels": three_among_noise()[1]}

    def in_clean_units(self, answer, scale, offset):
        return (answer - offset) / scale

    def test_forward_is_differentiable(self):
        assert torch.autograd.gradcheck(self.model, self.rows().double().requires_grad_())


def test_the_pca_rule_gives_the_papers_eight_features():
    axes = torch.tensor(list(map(float, LOADINGS.split()))).reshape(18, 6).T
    axes = torch.cat([axes, torch.ones(6, 18)])  # later components must not count
    chosen = (largest_loadings(axes, torch.tensor(SHARES)) > LOADING).nonzero().flatten() + 1
    assert chosen.tolist() == [2, 3, 4, 6, 7, 8, 16, 17]


@pytest.mark.parametrize("n", [12, 300])
def test_loadings_are_scikit_learns(n):
    x = three_among_noise(n)[0] @ np.random.default_rng(1).normal(size=(18, 18))
    expected = np.abs(PCA(0.7).fit(minmax_scale(x)).components_).max(0)
    np.testing.assert_allclose(torchml.fit(torchml.FeatureSelector("pca"), x).scores, expected, atol=1e-6)


@given(st.integers(0, 1000))
def test_the_score_finds_the_three_whatever_their_scale(seed):
    x, labels = three_among_noise(seed=seed)
    x[::7, 2] = np.nan
    model = fitted(torchml.FeatureSelector("score"), x, labels)
    assert sorted(model.selected[:3].tolist()) == INFORMATIVE and len(model.selected) <= 4
    torch.testing.assert_close(fitted(model.unfitted(), np.exp(x), labels).scores, model.scores)


def test_the_score_is_mutual_information_less_its_bias():
    random = np.random.default_rng(0)
    labels = random.random(4000) < 0.3
    rare = ~labels | (random.random(4000) < 0.8)
    spread = random.normal(size=4000) * (1 + 3 * labels)
    x = np.stack([rare, spread, np.ones(4000), np.full(4000, np.nan)], axis=1)
    model = torchml.fit(torchml.FeatureSelector("score"), x, labels=labels)
    assert model.scores[0] == pytest.approx((mutual_info_score(rare, labels) - 1 / 8000) / np.log(2))
    assert model.selected.tolist() == [1, 0] and not model.scores[2:].any()


def test_a_list_of_names_or_positions():
    frame = pd.DataFrame(np.eye(3), columns=list("abc"))
    assert torchml.fit(torchml.FeatureSelector(chosen=["c", 0]), frame)(torch.arange(3.0)).tolist() == [2, 0]
    with pytest.raises(ValueError, match="no feature 'd'"):
        torchml.fit(torchml.FeatureSelector(chosen=["d"]), frame)


def test_the_three_stand_out_in_the_picture():
    x, labels = three_among_noise()
    model = torchml.fit(torchml.FeatureSelector(), x, labels=labels)
    (axes,) = circle_segments(torch.tensor(x), labels, model.scores, model.selected).axes
    picture = np.asarray(axes.images[0].get_array())
    angles, radii = 2 * np.pi * np.arange(1, 19)[:, None] / 19, np.linspace(70, 490, 100)
    pixels = picture[(500 + radii * np.cos(angles)).astype(int), (500 + radii * np.sin(angles)).astype(int)]
    redness = pixels[..., 0] - pixels[..., 2]
    change = np.abs(redness[:, 55:].mean(1) - redness[:, :45].mean(1))
    assert change[:3].min() > 2.5 * change[3:].max()
    assert [text.get_text().split()[0] for text in axes.texts if text.get_weight() == "bold"][1:] == ["2", "9", "14"]


def test_with_shuffled_labels_every_classifier_is_at_chance():
    # With so many features, a selection that had seen the test rows would find some that seem to work.
    x, labels = three_among_noise(120, width=400)
    labels = np.random.default_rng(0).permutation(labels)
    table = compare(x, labels, {"score": torchml.FeatureSelector("score", 30)})
    assert len(table) == 9 and (table["accuracy"] - 0.5).abs().max() < 0.12
    leaked = torchml.fit(torchml.FeatureSelector("score", 30), x, labels=labels).selected
    assert compare(x[:, leaked], labels, {})["accuracy"].max() > 0.65


def test_a_gap_that_is_handed_on_is_an_error_that_names_it():
    x, labels = three_among_noise()
    x[7, 2] = np.nan
    with pytest.raises(torchml.InputError, match=r"row 7.*NaN"):
        torchml.fit(torchml.Pipeline(torchml.FeatureSelector(), torchml.Whitening()), x, labels=labels)
