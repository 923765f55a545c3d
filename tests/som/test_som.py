import itertools

import numpy as np
import pandas as pd
import pytest
import torch

import torchml
from tests.harness import NumericContract
from tests.som import literal
from tests.som.maps import KINDS, X, blobs, fitted, normal
from torchml import SOM, SOMStack
from torchml.scores import Matching
from torchml.som.lattice import DISTANCES, NEIGHBOURHOODS, TOPOLOGIES
from torchml.som.sampling import wild_limit


def given(weights, shape, **options):
    """A map with exactly these weights."""
    weights = torch.tensor(weights).float()
    return torchml.fit(SOM(shape, epochs=0, init=weights, **options), weights)


class MapContract(NumericContract):
    test_a_saved_model_answers_alike_in_a_fresh_process = None  # test_saved.py starts one process for all the maps

    def inputs(self):
        return blobs(200)[0]

    def assert_alike(self, answer, expected):
        assert (answer.cpu() == expected.cpu()).float().mean() > 0.97


class TestSOM(MapContract):
    stop_after = 4

    def make(self):
        return SOM((4, 5), "hexagonal")


class TestSOMStack(MapContract):
    def make(self):
        return SOMStack([SOM((4, 3), standardize=True), SOM((2, 6), "random", init="sample", standardize=True)])


@pytest.mark.parametrize(
    ("topology", "wrap", "distance"), list(itertools.product(TOPOLOGIES, [False, True], DISTANCES))
)
def test_every_lattice_follows_the_batch_rule(topology, wrap, distance):
    x = np.random.default_rng(0).normal(size=(100, 5))
    for neighbourhood in NEIGHBOURHOODS:
        som = SOM((4, 6), topology, 3, wrap, distance, neighbourhood, radius=1.2, final_radius=0.3, init=x[:24])
        fitted(som, x)
        expected = literal.batch_som(x, x[:24], som.lattice, [1.2, 0.6, 0.3], neighbourhood)
        if neighbourhood == "gaussian":  # a bubble can make two units equal, and then either may win
            np.testing.assert_allclose(som.weights, expected, atol=1e-9)
        som = fitted(SOM((4, 6), topology, 1, wrap, distance, neighbourhood, final_radius=2, init=x[:24]), x)
        np.testing.assert_allclose(
            som.weights, literal.batch_som(x, x[:24], som.lattice, [2], neighbourhood), atol=1e-9
        )


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("n_features", [5, 40])
def test_gaps_and_row_weights_follow_the_batch_rule(metric, n_features):
    rng = np.random.default_rng(0)
    x, start, row_weights = rng.normal(size=(80, n_features)), rng.normal(size=(12, n_features)), rng.random(80)
    x[:, 2:][rng.random((80, n_features - 2)) < 0.3] = np.nan
    som = SOM((3, 4), epochs=2, radius=1, final_radius=0.5, init=start, metric=metric)
    torchml.fit(som, x, weights=row_weights, batch_size=17)
    expected = literal.batch_som(x, start, som.lattice, [1, 0.5], metric=metric, row_weights=row_weights)
    np.testing.assert_allclose(som.weights, expected, atol=1e-9)


def test_samples_sorted_rows_and_processes_give_the_quality_of_all_rows():
    x = blobs(30_001)[0]
    whole = torchml.fit(SOM((12, 12), subsample=False), x)
    x[5] = 9999  # each process must leave it out
    for rows, devices in [(x, 1), (x[x[:, 0].argsort()], 1), (x, 2)]:
        som = torchml.fit(SOM((12, 12)), rows, devices=devices, accelerator="cpu")
        assert som.quantization_error(x[6:]) < 1.02 * whole.quantization_error(x[6:])
        assert som.weights.max() < 20
        assert som.topographic_error(x) < whole.topographic_error(x) + 0.04


@pytest.mark.parametrize("init", ["pca", "sample"])
@pytest.mark.parametrize(
    ("options", "x"),
    [
        ({"shape": (11, 7), "topology": "hexagonal"}, X),
        ({"shape": (1, 9)}, X),
        ({"shape": (9, 1), "topology": "hexagonal"}, X),
        ({"shape": (1, 1)}, X),
        ({"shape": (4, 4), "wrap": True}, X),
        ({"shape": (10, 10)}, X[:7]),
        ({"shape": (4, 4)}, X[:, :1]),
        ({"shape": (4, 4), "standardize": True}, X[:1]),
        ({"shape": (4, 4), "epochs": 1}, X),
        ({}, X[:1]),
        ({}, X),
    ],
)
def test_odd_maps_are_finite_and_measured_on_their_lattice(options, x, init):
    som = fitted(SOM(**options, init=init), x)
    assert som.weights.isfinite().all() and som.hits(x).sum() == len(x) and som.soft_assign(x).isfinite().all()
    paths, weights = literal.hops(som.lattice), (som.weights / som.scale).numpy()
    means = [
        literal.distances(w, weights[near]).mean() if near.any() else 0
        for w, near in zip(weights, paths == 1, strict=True)
    ]
    np.testing.assert_allclose(som.u_matrix().flatten(), means, atol=1e-5)
    touching = literal.offsets(som.lattice).max(-1) <= 1 if som.topology == "rectangular" else paths <= 1
    units = som.nearest(x, min(2, len(weights))).numpy()
    assert som.topographic_error(x) == pytest.approx(1 - touching[units[:, 0], units[:, -1]].mean())


def test_one_feature_uses_the_whole_sheet():
    assert (torchml.fit(SOM((6, 6)), X[:, :1]).hits(X[:, :1]) > 0).sum() > 30


@pytest.mark.parametrize("shape", [(4, 9), (9, 4)])
def test_the_pca_start_lays_the_largest_axis_along_the_longer_side(shape):
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    sheet = torchml.fit(SOM(shape, epochs=0), rng.normal(size=(3000, 3)) * [10, 1, 0.1] @ axes).weights
    sheet = sheet.view(*shape, 3) @ torch.tensor(axes).T
    longer, shorter = (sheet.diff(dim=dim).abs().mean((0, 1)) for dim in np.argsort(shape)[::-1].tolist())
    assert longer[0] > 20 * longer[1:].max() and shorter[1] > 10 * shorter[[0, 2]].max()


@pytest.mark.parametrize("low", [0, -2])
@pytest.mark.parametrize("neighbourhood", NEIGHBOURHOODS)
def test_weights_stay_in_the_range_of_the_data(low, neighbourhood):
    x = low + torch.rand(40, 3, generator=torch.Generator().manual_seed(0)) ** 8
    weights = torchml.fit(SOM((12, 12), neighbourhood=neighbourhood, radius=1), x).weights
    assert low <= weights.min() and weights.max() <= low + 1


def test_the_cosine_is_used_throughout():
    som = given([[10, 0], [1, 1]], (1, 2), metric="cosine")
    assert som.predict([[1.0, 0.0], [0.0, 0.0]]).tolist() == [0, -1]
    assert som.quantization_error([[1.0, 0.0], [0.0, 3.0]]) == pytest.approx((1 - 0.5**0.5) / 2)
    torch.testing.assert_close(som.u_matrix(), torch.full((1, 2), 1 - 0.5**0.5))


def test_an_even_sheet_has_no_border_in_its_u_matrix():
    assert (given(list(itertools.product(range(4), range(5))), (4, 5)).u_matrix() == 1).all()


def test_gaps_are_imputed_and_an_empty_row_is_left_alone():
    hidden = torch.rand(X.shape, generator=torch.Generator().manual_seed(0)) < 0.1
    hidden[0] = True
    x = X.masked_fill(hidden, torch.nan)
    som = torchml.fit(SOM(standardize=True), x)
    filled, single = som.impute(x), hidden & (hidden.sum(1, keepdim=True) == 1)
    assert som.predict(x)[0] == -1 and filled[0].isnan().all() and som.distance(x)[0].isnan()
    assert filled[~hidden].equal(X[~hidden]) and (filled - X)[single].square().mean().sqrt() < 1.5  # noise is 1
    with pytest.raises(ValueError, match="column 'b' has no values"):
        torchml.fit(SOM(), pd.DataFrame({"a": [1.0, 2.0], "b": np.nan}))


def test_imputing_air_quality(real_data):
    table = pd.read_csv(real_data / "series/AirQualityUCI_semicolon.csv", sep=";", decimal=",", na_values=[-200])
    x = table.drop(columns=["Time", "NMHC(GT)"]).dropna().to_numpy()
    x = (x - x.mean(0)) / x.std(0)
    hidden = np.random.default_rng(0).random(x.shape) < 0.1
    gappy = np.where(hidden, np.nan, x)
    assert np.sqrt(np.mean((torchml.fit(SOM(), gappy).impute(gappy).numpy() - x)[hidden] ** 2)) < 0.38


def test_standardising_makes_the_units_of_columns_irrelevant():
    units = torch.tensor([1e-3, 1, 1e4])
    plain, scaled = (torchml.fit(SOM((4, 4), standardize=True), x) for x in (X.double(), X.double() * units))
    torch.testing.assert_close(scaled.weights / units, plain.weights.data)


def test_clusters_classes_and_anomalies():
    names = np.array(["ash", "elm", "oak"])[KINDS]
    som = torchml.fit(SOM(), X, labels=names)
    clusters = som.clusters()[som.predict(X)]
    assert clusters.max() == 2 and Matching.of(KINDS, clusters).accuracy > 0.99
    assert (clusters.bincount().diff() <= 0).all() and (som.classify(X) == names).mean() > 0.99
    assert som.classify(torch.full((1, 3), torch.nan))[0] is None
    assert som.anomaly(X).mean() == pytest.approx(1, abs=0.1) and som.anomaly(X[:1] + 20) > som.anomaly(X).max() * 3
    with pytest.raises(ValueError, match="ask for fewer"):
        som.clusters(1000)


def test_use_inside_a_network():
    som, x = torchml.fit(SOM((3, 3)), X).requires_grad_(), X[:5].clone().requires_grad_()
    quantized = som.quantize(x)
    quantized.sum().backward()
    assert quantized.equal(som.weights[som.predict(x)]) and (x.grad == 1).all()
    assert som.weights.grad[:, 0].equal(som.hits(x).float())
    assert som.soft_assign(x).argmax(1).equal(som.predict(x)) and som.predict(X.view(20, 30, 3)).shape == (20, 30)
    assert torch.autograd.gradcheck(som.double().soft_assign, x.double())


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("gaps", [False, True])
def test_every_route_of_forward_and_quantize_gives_the_definition(metric, gaps):
    som, x = fitted(SOM((5, 5), metric=metric, standardize=True), X), X[:200].clone()
    if gaps:
        x[::3, 0] = torch.nan
    weights = (som.weights / som.scale).double().numpy()
    expected = torch.tensor(np.array([literal.distances(row, weights, metric) for row in (x / som.scale).numpy()]))
    for found in som(x), torch.vmap(som)(x):
        torch.testing.assert_close(found, expected.float(), atol=2e-4, rtol=1e-4)
    for found in som.quantize(x), torch.vmap(som.quantize)(x):
        assert found.equal(som.weights[expected.argmin(1)])


def test_derivatives_of_the_distances_are_right_and_bounded_on_a_unit():
    som, direction = fitted(SOM((5, 5)), X), normal(*X.shape)
    with torch.no_grad():
        _, found = torch.func.jvp(som, (X,), (direction,))
    offsets = X[:, None] - som.weights
    torch.testing.assert_close(found, (offsets * direction[:, None]).sum(2) / offsets.norm(dim=2), atol=5e-3, rtol=0)
    assert torch.func.grad(lambda x: som(x).diagonal().sum())(som.weights.detach()).abs().max() < 0.1
    assert (torch.func.grad(lambda x: som.quantize(x).sum())(X) == 1).all()


def test_one_row_at_a_time_gives_the_winners_of_all():
    som = fitted(SOM((12, 12), standardize=True), X)
    x = X[:40].clone()
    x[3, 1] = x[4] = torch.nan
    assert torch.cat([som.predict(row[None]) for row in x.numpy()]).equal(som.nearest(x, 1)[:, 0])
    with pytest.raises(ValueError, match="infinite"):
        som.predict(torch.full((1, 3), torch.inf))


def test_a_warm_start_keeps_the_layout():
    som = torchml.fit(SOM((5, 5), init="sample"), X)
    before = som.predict(X)
    assert som.lattice.touch(torchml.fit(som, X, warm_start=True, seed=5).predict(X), before).float().mean() > 0.95


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    som = torchml.fit(SOM((3, 3)), frame)
    assert som.predict(frame[["c", "a", "b"]]).equal(som.predict(X))
    with pytest.raises(ValueError, match="lacks \\['b'\\]"):
        som.predict(frame[["a", "c"]])


@pytest.mark.parametrize("own_data", [False, True])
def test_each_map_of_a_stack_is_the_map_trained_alone(own_data):
    maps = [SOM((3, 4), "hexagonal"), SOM((2, 6), init="sample", seed=3), SOM((4, 3), "random", radius=3), SOM(12)]
    x = torch.stack([blobs(90, seed * own_data, torch.float64)[0] for seed in range(4)])
    stack = torchml.fit(SOMStack(maps), x if own_data else x[0])
    winners = stack.predict(x if own_data else x[0])
    for number, som in enumerate(maps):
        torch.testing.assert_close(stack[number].weights, torchml.fit(som, x[number]).weights)
        assert winners[number].equal(som.predict(x[number]))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"shape": (0, 3)}, "shape"),
        ({"shape": (3, 4), "topology": "hexagonal", "wrap": True}, "even"),
        ({"topology": "round"}, "hexagonal"),
        ({"shape": (2, 2), "init": np.ones((3, 3))}, "init"),
        ({"shape": (2, 2), "init": np.ones((4, 2))}, "2 features"),
        ({"shape": (10**6, 10**6)}, "GB of memory"),
    ],
)
def test_bad_arguments(options, words):
    with pytest.raises(ValueError, match=words):
        torchml.fit(SOM(**options), X)


@pytest.mark.parametrize("seed", range(3))
def test_a_bubble_wider_than_the_map_does_not_collapse_it(seed):
    x, _ = blobs(300)
    som = torchml.fit(torchml.SOM((3, 4), neighbourhood="bubble", radius=20, epochs=30, init="sample", seed=seed), x)
    assert som.hits(x).count_nonzero() >= 6


def test_a_stack_is_refused_before_another_stage():
    x, stack = torch.rand(30, 3), SOMStack([SOM((2, 2), epochs=1), SOM((2, 2), epochs=1)])
    with pytest.raises(torchml.InputError, match="put it last"):
        torchml.fit(torchml.Pipeline(stack, torchml.Whitening()), x)
    last = torchml.fit(torchml.Pipeline(torchml.Whitening(), stack), x)
    assert last.predict(x).equal(last(x).argmin(-1))
    with pytest.raises(torchml.InputError, match="put it last"):
        last.outputs(last.read(x))


def test_wild_rows_are_found_alike_in_pieces(monkeypatch):
    radii = torch.rand(1000, generator=torch.Generator().manual_seed(0))
    radii[[3, 999]] = 500
    whole = wild_limit(radii, torch.ones(1000))
    monkeypatch.setattr("torchml.som.sampling.TOPK_PIECE", 99)
    assert wild_limit(radii, torch.ones(1000)) == whole == radii[radii < 500].max()
