"""Clusters and anomalies."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from tests.som.maps import X, blobs, fitted, normal
from torchml import SOM
from torchml.som import anomalies, clusters


def row_clusters(som, x, k=None):
    return som.clusters(k)[som.predict(x)]


@pytest.mark.parametrize(
    "shapes", [make_moons(1500, noise=0.06, random_state=0), make_circles(1500, noise=0.04, factor=0.5, random_state=0)]
)
def test_curved_clusters_are_followed(shapes):
    x, kinds = shapes
    assert adjusted_rand_score(kinds, row_clusters(fitted(SOM(), x), x, 2)) > 0.95


@pytest.mark.parametrize("sizes", [[300] * 2, [1200, 300, 100, 60], [100] * 14])
def test_the_number_of_clusters_is_found(sizes):
    x, kinds = make_blobs(sizes, 8, random_state=0)
    found = row_clusters(fitted(SOM(), x), x)
    assert found.max() + 1 == len(sizes) and adjusted_rand_score(kinds, found) > 0.98


def test_clusters_are_not_cut_along_the_steps_of_a_count():
    kinds = np.arange(1500) % 2
    x = np.column_stack([4 * kinds + normal(1500).numpy(), np.arange(1500) // 2 % 2])
    assert adjusted_rand_score(kinds, row_clusters(fitted(SOM(), x), x, 2)) > 0.8


def test_a_large_map_is_clustered_and_scored_through_some_of_its_units(monkeypatch):
    monkeypatch.setattr(clusters, "MOST_UNITS", 40)
    monkeypatch.setattr(anomalies, "MOST_UNITS", 40)
    x, kinds = blobs(1500)
    som = fitted(SOM((14, 14)), x)
    assert adjusted_rand_score(kinds, row_clusters(som, x)) > 0.97
    assert som.anomaly(x).median() == pytest.approx(1, abs=0.2)


@settings(max_examples=25)
@given(st.integers(1, 40), st.integers(1, 5), st.integers(1, 6), st.sampled_from(["euclidean", "cosine"]))
def test_any_small_map_gives_the_clusters_asked_for_and_finite_scores(n_rows, side, k, metric):
    x = normal(n_rows, 3, seed=n_rows).round() + 0.5
    som = fitted(SOM((side, 2), epochs=3, metric=metric), x)
    assert som.anomaly(x).isfinite().all() and som.anomaly_threshold.isfinite() and som.clusters(most=3).max() < 3
    try:
        found = som.clusters(k)
    except ValueError as error:
        assert "ask for fewer" in str(error)
        return
    sizes = found.bincount(som.shares, k)
    assert len(sizes) == k and (sizes > 0).all() and (sizes.diff() <= 1e-6).all()


def test_odd_training_rows_score_highest_and_few_others_are_flagged():
    x = blobs(1500)[0]
    x[:4] = torch.tensor([20.0, 20, 0])  # near enough to be learned, and to take a unit
    som = fitted(SOM(), x)
    found = som.explain_anomaly(x)
    assert found.score[:4].min() > found.score[4:].max() and found.score.equal(som.anomaly(x))
    assert found.flagged[:4].all() and found.flagged[4:].float().mean() < 0.01
    assert found.flagged.equal(found.score > som.anomaly_threshold)


def test_a_row_between_far_clusters_is_flagged_and_a_smaller_cluster_is_not():
    x = normal(1500, 4)
    x[:225, 0] += 40
    som = fitted(SOM(), x)
    assert som.explain_anomaly([[20.0, 0, 0, 0], [0, 8, 0, 0]]).flagged.all()
    assert som.explain_anomaly(x).flagged.float().mean() < 0.07


@pytest.mark.parametrize("standardize", [False, True])
def test_the_column_that_is_off_is_named_in_the_datas_own_units(standardize):
    som = fitted(SOM(standardize=standardize), 100 + 2 * normal(1000, 4))
    found = som.explain_anomaly([[100.0, 100, 130, torch.nan], [torch.nan] * 4])
    assert found.shares[0, 2] > 0.95 and found.shares[0, 3] == 0 and found.shares[0].sum() == pytest.approx(1)
    assert found.flagged.tolist() == [True, False] and found.score[1].isnan()
    assert 100 < found.expected[0, 2] < 106


def test_scores_follow_a_map_that_changes():
    som = fitted(SOM((4, 4)), X)
    before = som.anomaly(X)
    som.weights += 50
    torch.testing.assert_close(som.anomaly(X + 50), before, rtol=1e-3, atol=0)


def test_anomalies_in_mammography(real_data):
    table = pd.read_csv(real_data / "tables/mammography.csv.gz")
    rare = table.pop("class") == 1
    assert roc_auc_score(rare, fitted(SOM(standardize=True), table).anomaly(table)) > 0.86
