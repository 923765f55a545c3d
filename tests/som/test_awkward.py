"""Wild rows, rare weights, streams, and the settings of the caller."""

import numpy as np
import pandas as pd
import pytest
import torch

import torchml
from tests.fake_cuda import Costs, fake_cuda, fit_on, tf32
from tests.som.maps import X, blobs, fitted, normal
from torchml import SOM
from torchml.som.search import best_units


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(("n_wild", "columns"), [(1, slice(None)), (3, slice(None)), (2, 1)])
def test_wild_rows_get_the_largest_distance_and_anomaly_and_leave_the_map_alone(n_wild, columns, standardize):
    x = normal(1000, 4)
    x[:n_wild, columns] = 9999
    som = fitted(SOM(standardize=standardize), x)
    for found in som.distance(x), som.anomaly(x):
        assert found[:n_wild].min() > 100 * found[n_wild:].max()
    assert som.weights.abs().max() < 4 and som.scale.max() < 1.1


def test_a_far_group_is_learned():
    x = normal(1000, 4)
    x[:40] += 9999
    assert fitted(SOM(), x).distance(x).max() < 100


def test_a_far_row_with_the_weight_of_a_group_is_learned_and_a_light_one_is_not():
    x, weights = normal(1000, 4), torch.ones(1000)
    x[0], weights[0] = 500, 300
    x[1] = 1e6
    som = fitted(SOM((6, 6)), x, weights=weights)
    assert som.distance(x[:1]) < 1 and som.weights.max() < 501


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_rows_that_the_units_sit_on_are_ordinary(metric):
    kinds = torch.eye(5)
    som = fitted(SOM((8, 8), metric=metric), kinds.repeat(60, 1))
    torch.testing.assert_close(som.anomaly(kinds), torch.ones(5), atol=0.1, rtol=0)
    assert som.anomaly_threshold < som.anomaly(torch.ones(1, 5)) < 1000


def test_a_far_group_does_not_hide_an_odd_row_among_the_others():
    x = normal(1000, 4).double()
    x[:40] = 1e9
    assert fitted(SOM((8, 8)), x).explain_anomaly([[15.0, 0, 0, 0], [0, 0, 0, 0]]).flagged.tolist() == [True, False]


def test_a_heavy_tail_is_learned():
    x = (2 * normal(1500, 1)).exp()
    assert fitted(SOM((1, 40)), x).weights.max() > x.quantile(0.995)


def test_rare_weights_give_the_map_of_those_rows():
    x, weights = normal(30_000, 3), torch.zeros(30_000)
    weights[::600] = 1
    som, whole = (fitted(SOM((4, 4), subsample=each), x, weights=weights) for each in (True, False))
    torch.testing.assert_close(som.weights, whole.weights)
    assert som.anomaly(x[::600]).median() == pytest.approx(1, abs=0.3)


def test_samples_follow_very_uneven_weights():
    x, weights = normal(30_000, 3), torch.full((30_000,), 1e-6)
    x[::600] += 5
    weights[::600] = 1
    som, whole = (fitted(SOM((4, 4), subsample=each), x, weights=weights) for each in (True, False))
    assert som.quantization_error(x[::600]) < 1.15 * whole.quantization_error(x[::600])


def test_tight_clusters_far_apart_are_resolved_in_float32():
    x = normal(1500, 3)
    x[::2] += 1e4
    single, double = (fitted(SOM((6, 6), radius=0.1, init=x[:36]), rows) for rows in (x, x.double()))
    assert single.quantization_error(x) == pytest.approx(double.quantization_error(x), rel=0.01)
    assert single.quantization_error(x) < 0.8
    assert single(x).argmin(1).equal(single.predict(x))


@pytest.mark.parametrize("size", [1e-60, 1e60])
def test_float64_values_beyond_the_range_of_float32(size):
    x = blobs(1900, dtype=torch.float64)[0]
    plain, sized = fitted(SOM((6, 6)), x), fitted(SOM((6, 6)), x * size)
    assert (sized.predict(x * size) == plain.predict(x)).float().mean() > 0.97


def streamed(som, x, batch_size):
    for batch in x.split(batch_size):
        som.partial_fit(batch)
    return som


def test_the_size_of_a_streams_batches_does_not_matter(monkeypatch):
    monkeypatch.setattr("torchml.som.som.START_ROWS", 40)
    x = blobs(360)[0]
    errors = [streamed(SOM((2, 3), epochs=2), x, size).quantization_error(X) for size in (1, 30, 360)]
    assert max(errors) < 1.1 * min(errors)


def test_a_stream_learns_as_well_as_a_fit():
    x = blobs(10_000)[0]
    for size in (100, 10_000):
        som = streamed(SOM((6, 6)), x, size)
        assert som.quantization_error(X) < 1.1 * fitted(SOM((6, 6)), X).quantization_error(X)
        assert som.anomaly(X).median() == pytest.approx(1, abs=0.2) and len(som.first_rows) == 0


def test_a_large_periodic_batch_is_learned_as_small_ones_are():
    x = normal(3000, 2) + 8 * normal(6, 2, seed=1).repeat(500, 1)  # as many phases as the batch has pieces
    small, large = (streamed(SOM((3, 4)), x, size).quantization_error(x) for size in (500, 3000))
    assert large < 1.05 * small


def test_a_stream_answers_from_its_first_row_even_if_that_has_gaps():
    x = X[:6].clone()
    x[0], x[:3, 1] = torch.nan, torch.nan
    som = SOM((3, 3), standardize=True)
    for row in x:
        assert som.partial_fit(row[None]).predict(X).min() >= 0
    assert som.weights.equal(som.unfitted().partial_fit(x).weights)


def test_one_outlier_changes_a_stream_little_but_a_lasting_shift_is_followed():
    som = fitted(SOM((5, 5)), X)
    before = som.anomaly(X)
    som.partial_fit(torch.full((1, 3), 9999.0))
    torch.testing.assert_close(som.anomaly(X), before, rtol=0.02, atol=0)
    assert streamed(som, blobs(3000)[0] + 500, 20).quantization_error(X + 500) < 10


def test_a_stream_matches_columns_by_name_and_takes_gaps():
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    frame.iloc[::7, 1] = np.nan
    plain, reordered = SOM((3, 3)).partial_fit(frame[:300]), SOM((3, 3)).partial_fit(frame[:300])
    for rows in frame[300:], frame:
        plain.partial_fit(rows)
        reordered.partial_fit(rows[["c", "a", "b"]])
    assert plain.weights.isfinite().all() and plain.weights.equal(reordered.weights)
    assert reordered.predict(frame[["b", "c", "a"]]).equal(plain.predict(frame))


def test_a_stream_is_the_same_whatever_the_callers_modes():
    expected = streamed(SOM((3, 3)), X, 200).weights
    for mode in torch.inference_mode(), torch.autocast("cpu"):
        with mode:
            som = streamed(SOM((3, 3)), X, 200)
        assert som.weights.equal(expected) and not som.weights.is_inference()


def test_a_stream_that_is_saved_while_it_starts_goes_on_alike(tmp_path):
    som = SOM().partial_fit(X[:100])
    torchml.save(som, tmp_path / "som.safetensors")
    assert torchml.load(tmp_path / "som.safetensors").partial_fit(X).weights.equal(som.partial_fit(X).weights)


@pytest.mark.parametrize(("kind", "n_features"), [(SOM, 20), (SOM, 200), (torchml.RecurrentSOM, 20)])
def test_winners_do_not_depend_on_tf32_or_autocast(kind, n_features):
    x = normal(800, n_features) + 30 * (torch.arange(800) % 2)[:, None]
    som = fitted(kind((6, 6), epochs=3), x)
    expected = som.predict(x)
    with torch.autocast("cpu"):
        assert som.predict(x).equal(expected) and som.quantize(x).equal(som.weights[expected])
    with fake_cuda() as device, tf32():
        assert som.to(device).predict(x.to(device)).cpu().equal(expected)


def test_a_large_fit_launches_and_waits_little_on_a_gpu():
    costs = Costs()
    with fake_cuda(costs=costs) as device:
        fit_on(device, SOM((30, 30)), normal(30_000, 4))  # the counts are the same for any table of one block
    assert costs.launches.total() <= 1000 and costs.waits.total() <= 40, costs


def test_the_search_takes_smaller_pieces_of_a_full_gpu():
    x, weights = normal(2000, 3), normal(100, 3, seed=1)
    launches = []
    for free_bytes in 2**33, 2**20:
        costs = Costs()
        with fake_cuda(costs=costs, free_bytes=free_bytes) as device:
            assert best_units(x.to(device), weights.to(device)).cpu().equal(best_units(x, weights))
        launches.append(costs.launches.total())
    assert launches[1] > launches[0] + 20
