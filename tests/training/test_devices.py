"""The options and methods that the common learner tests do not reach, on a GPU if there is one and else a fake."""

from contextlib import nullcontext
from functools import partial

import pytest
import torch

import torchml
from tests.fake_cuda import fake_cuda, fit_on
from tests.ica.signals import mixture
from tests.text.corpora import topics

X = mixture("lleu", 12_000)[0]
GAPPY = X.where(torch.rand(X.shape, generator=torch.Generator().manual_seed(0)) > 0.1, torch.nan)
pytestmark = pytest.mark.filterwarnings("ignore:.*did not converge")


@pytest.fixture
def gpu():
    with nullcontext(torch.device("cuda")) if torch.cuda.is_available() else fake_cuda() as device, torch.no_grad():
        yield device


def fit(model, inputs, device, **options):
    fit_on(device, model, inputs, **options)
    assert all(tensor.is_cuda for tensor in model.state_dict().values())
    return model


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"topology": "random", "neighbourhood": "bubble", "init": "sample"},
        {"topology": "triangular", "wrap": True, "standardize": True},
        {"metric": "cosine", "lattice_distance": "hops", "init": X[:16]},
    ],
)
@pytest.mark.parametrize("x", [X, GAPPY], ids=["whole", "gappy"])
def test_every_method_of_a_map(gpu, options, x):
    som = fit(torchml.SOM((4, 4), epochs=2, **options), x, gpu, labels=X[:, 0] > 0, weights=X[:, 1].abs())
    for rows in x[:300], x[:300].to(gpu):
        for method in som.predict, som.nearest, som.distance, som.anomaly, som.hits, som.impute:
            assert method(rows).device == rows.device
        assert som.quantization_error(rows) > 0 and som.topographic_error(rows) < 1 and len(som.classify(rows)) == 300
        som.partial_fit(rows)
    assert all(each.is_cuda for each in (som.u_matrix(), som.clusters(), som.soft_assign(rows), som.quantize(rows)))


@pytest.mark.parametrize(
    "make",
    [
        partial(torchml.LMICA, 3, pairs="mds", contrast="paper"),
        partial(torchml.LMICA, 2, pairs="mds", direction="past"),
        partial(torchml.LMICA, 3, pairs="random", contrast="kurtosis"),
        partial(torchml.NaturalGradientICA, solver="fixed", max_iter=3),
        partial(torchml.FastICA, contrast="exp"),
    ],
)
def test_every_kind_of_ica(gpu, make):
    ica = make()
    fit(torchml.Pipeline(torchml.HighPass(1, 100), ica), X, gpu)
    assert ica.remove(X.to(gpu), [1]).is_cuda and ica.explained.is_cuda
    assert torchml.NaturalGradientICA().partial_fit(X.to(gpu)).unmixing.is_cuda


def test_a_forecaster_with_cycles(gpu):
    series = 5 + (torch.arange(1500) * torch.pi / 6).sin() + X[:1500, 0] / 10
    model = fit(torchml.Forecaster(3), series, gpu)
    assert model.cycles[0] == 12 and model.interval(series)[0].is_cpu and model.forecast(series.to(gpu)).is_cuda


@pytest.mark.parametrize("options", [{}, {"n_categories": 3, "recipe": "paper"}])
def test_text(gpu, options):
    pytest.importorskip("Stemmer")
    texts = topics([30] * 3)[0]
    model = fit(torchml.TextCategorizer(**options), texts, gpu)
    assert model.assign(texts).category.is_cpu and len(model.keywords()) == 3


def test_a_model_from_a_gpu_loads_on_the_cpu(gpu, tmp_path):
    som = fit(torchml.SOM((3, 3)), X, gpu)
    torchml.save(som, tmp_path / "som.safetensors")
    assert torchml.load(tmp_path / "som.safetensors").weights.equal(som.weights.cpu())
