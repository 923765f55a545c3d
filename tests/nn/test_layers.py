import copy
import math
import socket
import sys

import pytest
import torch
import torch.distributed as dist
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.utils.checkpoint import checkpoint

import torchml
from torchml.nn import ICALayer, SOMLayer, WhiteningLayer

LAYERS = {
    "som": lambda dim=-1: SOMLayer(4, (3, 5), dim),
    "whitening": lambda dim=-1: WhiteningLayer(4, dim),
    "ica": lambda dim=-1: ICALayer(4, dim),
    "narrow": lambda dim=-1: ICALayer(4, dim, n_components=2),
}
each_layer = pytest.mark.parametrize("build", LAYERS.values(), ids=LAYERS)
MIXING = torch.eye(4) + 0.4 * torch.randn(4, 4, generator=torch.Generator().manual_seed(1))


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def sources(*shape):
    """Half of the last dimension is peaked, and half is flat."""
    peaked = torch.empty(shape).exponential_() * torch.randn(shape).sign()
    return torch.where(torch.arange(shape[-1]) % 2 == 0, peaked, 4 * torch.rand(shape) - 2)


def mixed(n_rows):
    return sources(n_rows, 4) @ MIXING.T + 3


def output(result):
    return result[0] if isinstance(result, tuple) else result


def assert_same_state(a, b, **tolerances):
    torch.testing.assert_close(dict(a.state_dict()), dict(b.state_dict()), **tolerances)


@each_layer
def test_any_dim_is_the_same_as_rows(build):
    pictures, flat, spatial = mixed(120).view(4, 5, 6, 4), build(), build(1)
    for _ in range(2):
        expected = output(flat(pictures.reshape(-1, 4))).view(4, 5, 6, -1).permute(0, 3, 1, 2)
        torch.testing.assert_close(output(spatial(pictures.permute(0, 3, 1, 2).contiguous())), expected)
    assert output(spatial(torch.rand(2, 4, 3, 3))).is_contiguous()
    assert output(spatial(pictures.permute(0, 3, 1, 2))).is_contiguous(memory_format=torch.channels_last)
    with pytest.raises(torchml.InputError, match="4 features on dim=1"):
        spatial(pictures)


@each_layer
def test_it_is_fixed_in_eval_and_its_state_loads_into_a_new_one(build):
    layer, twin, x = build(), build(), mixed(200)
    layer(x)
    twin.load_state_dict(layer.state_dict())
    assert output(layer.eval()(x[:1])).allclose(output(twin.eval()(x))[:1], atol=1e-5)
    assert_same_state(layer, twin)
    assert output(layer.train()(2 * x)).equal(output(twin.train()(2 * x)))


@each_layer
@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpointed_layer_learns_once_and_has_the_same_gradient(build, reentrant):
    def loss(layer, x):
        return output(layer(x)).pow(3).sum()

    plain, checkpointed = build(), build()
    for batch in mixed(600).split(200):
        x, same = batch.clone().requires_grad_(), batch.clone().requires_grad_()
        loss(plain, x).backward()
        checkpoint(loss, checkpointed, same, use_reentrant=reentrant).backward()
        torch.testing.assert_close(same.grad, x.grad)
    assert_same_state(checkpointed, plain)


@pytest.mark.parametrize("name", ["som", "ica"])
def test_a_checkpoint_that_would_give_a_wrong_gradient_is_refused(name):
    layer, x = LAYERS[name](), mixed(400).requires_grad_()
    losses = [
        checkpoint(lambda half: output(layer(half)).pow(3).sum(), half, use_reentrant=False) for half in x.chunk(2)
    ]
    with pytest.raises(torchml.InputError, match="join the batches"):
        sum(losses).backward()


@each_layer
def test_gradients_pass_two_calls_and_autocast(build):
    layer, plain, encoder, x = build(), build(), nn.Linear(4, 4), mixed(200)
    with torch.autocast("cpu"):
        codes = encoder(x)
        outputs = [output(layer(codes)) for _ in range(2)]
    sum((y.float() ** 3).sum() for y in outputs).backward()
    assert outputs[0].dtype == torch.bfloat16 and encoder.weight.grad.isfinite().all() and encoder.weight.grad.any()
    for _ in range(2):
        plain(codes.float())
    assert_same_state(layer, plain)


@each_layer
@pytest.mark.parametrize(("dtype", "scale"), [(torch.float16, 300), (torch.float16, 1e-4), (torch.bfloat16, 1)])
def test_a_network_that_is_cast_to_half_learns_alike(build, dtype, scale):
    network, plain = nn.Sequential(build()).to(dtype), build()
    for x in (scale * mixed(600)).to(dtype).split(200):
        assert output(network(x)).equal(output(plain(x.float())).to(dtype))
    assert_same_state(network[0], plain)


@pytest.mark.parametrize("kind", [WhiteningLayer, ICALayer])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("n_constant", [1, 4])
def test_a_constant_feature_is_not_amplified(kind, dtype, n_constant):
    layer, x = kind(4).to(dtype), mixed(300).to(dtype)
    x[:, :n_constant] = 1000.1
    y = layer(x.requires_grad_())
    y.backward(torch.randn_like(y))
    assert y[:, :n_constant].abs().max() < 1e-3 and x.grad.abs().max() < 50
    assert layer.eval()(x + 1).abs().max() < 50


@pytest.mark.parametrize("kind", [WhiteningLayer, ICALayer])
@pytest.mark.parametrize("n_rows", [1, 3, 4])
def test_a_tiny_first_batch_gives_no_huge_outputs(kind, n_rows):
    layer = kind(4)
    layer(mixed(n_rows))
    assert layer.eval()(mixed(200)).std() < 10


@each_layer
def test_awkward_batches_do_no_harm(build):
    layer = build()
    twice = mixed(50)[:, [0, 0, 1, 2]] * torch.tensor([1, 1, 1, 0])
    for x in (torch.zeros(9, 4), mixed(1), mixed(0), twice, mixed(2)):
        x = x.clone().requires_grad_()
        output(layer(x)).square().sum().backward()
        assert x.grad.isfinite().all()
    before = layer.eval()(twice)
    layer.train()(torch.full((30, 4), torch.inf))
    torch.testing.assert_close(output(layer.eval()(twice)), output(before), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("name", ["som", "whitening", "narrow"])  # the last runs every line that "ica" does
def test_it_compiles_whole_and_exports(name):
    layer, plain = LAYERS[name](), LAYERS[name]()
    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    for _ in range(2):
        x = mixed(64).requires_grad_()
        found, expected = output(compiled(x)), output(plain(x))
        torch.testing.assert_close(*(torch.autograd.grad((y**3).sum(), x) for y in (found, expected)))
    assert_same_state(layer, plain)
    exported = torch.export.export(layer.eval(), (x.detach(),)).module()
    torch.testing.assert_close(exported(x), layer(x))


def _one_rank(rank, path, batches):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{path}", rank=rank, world_size=2)
    for name, build in LAYERS.items():
        torch.manual_seed(0)
        shared = nn.Sequential(nn.Linear(4, 4), build()).double()
        shared(batches[0])  # a map starts from the first rank's rows
        alone = copy.deepcopy(shared)
        alone[1].sync = False
        wrapped = nn.parallel.DistributedDataParallel(shared)
        for x in batches:
            (2 * output(wrapped(x[:30] if rank else x[30:])) ** 3).sum().backward()
            (output(alone(x)) ** 3).sum().backward()
        assert_same_state(shared, alone)
        assert shared[0].weight.grad.allclose(alone[0].weight.grad, atol=1e-6), name
    dist.destroy_process_group()


def test_two_ranks_learn_as_one_does_from_both_batches(tmp_path, monkeypatch):
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", loopback)
    arguments = tmp_path / "store", mixed(300).double().split(100)
    # A plain fork may not use autograd after its parent has. A server at least imports once for both ranks.
    torch.multiprocessing.set_forkserver_preload(["torch._dynamo", "hypothesis", "pytest"])
    method = "spawn" if sys.platform == "win32" else "forkserver"
    torch.multiprocessing.start_processes(_one_rank, arguments, 2, start_method=method)


@given(st.integers(2, 6), st.floats(-6, 6))
def test_whitening_is_the_learners_at_any_scale(n_features, log_scale):
    x = (torch.randn(200, n_features).double() @ (torch.eye(n_features).double() + 0.3) + 5) * 10**log_scale
    learner = torchml.fit(torchml.Whitening(method="zca"), x)
    torch.testing.assert_close(WhiteningLayer(n_features).double()(x), learner(x), atol=1e-3, rtol=0)
    layer = WhiteningLayer(n_features).double()
    for batch in x.split(50):
        layer(batch)
    torch.testing.assert_close(layer.eval()(x), learner(x), atol=1e-3, rtol=0)


def test_whitenings_gradient_passes_the_statistics_even_where_variances_are_equal():
    for x in (mixed(8).double(), torch.cat([torch.eye(4), -torch.eye(4)]).double()):
        layer = WhiteningLayer(4).double()
        assert torch.autograd.gradcheck(layer, x.requires_grad_(), fast_mode=True)
        assert torch.autograd.gradgradcheck(layer, x, fast_mode=True)


@pytest.mark.parametrize(
    ("learner", "layer"),
    [
        (torchml.Whitening(), WhiteningLayer),
        (torchml.Whitening(2), WhiteningLayer),
        (torchml.FastICA(), ICALayer),
        (torchml.NaturalGradientICA(3), ICALayer),
        (torchml.SOM((4, 4), standardize=True, final_radius=0.7), SOMLayer),
    ],
)
def test_a_layer_starts_where_a_learner_ended(learner, layer):
    x = mixed(4000)
    torchml.fit(learner, x)
    layer = layer.from_learner(learner)
    expected = learner.quantize(x) if isinstance(learner, torchml.SOM) else learner(x)
    torch.testing.assert_close(output(layer.eval()(x)), expected, atol=1e-4, rtol=1e-4)
    for batch in x.split(500):
        layer.train()(batch)
    assert (output(layer.eval()(x)) - expected).square().mean() < 0.15 * expected.var(0).mean()


@pytest.mark.parametrize(("n_features", "n_maps", "n_batches"), [(4, 1, 400), (8, 16, 60), (32, 32, 80)])
def test_ica_separates_a_stream_of_feature_maps(n_features, n_maps, n_batches):
    mixing = torch.linalg.qr(torch.randn(n_features, n_features)).Q * torch.linspace(1, 9, n_features)
    layer = ICALayer(n_features, dim=1)
    for _ in range(n_batches):
        y = layer((sources(n_maps, 8, 8, n_features) @ mixing.T + 7).movedim(-1, 1))
    assert torchml.amari_distance(layer.unmixing, mixing) < 0.05 and abs(y.std() - 1) < 0.2


def test_ica_follows_a_mixing_that_turns_and_keeps_its_sources_in_place():
    layer, plane, owners = ICALayer(4), torch.zeros(4, 4), set()
    plane[0, 1], plane[1, 0], plane[2, 3], plane[3, 2] = 1, -1, 1, -1
    for step in range(400):
        mixing = MIXING @ torch.matrix_exp(plane * math.pi * step / 400)
        layer(sources(512, 4) @ mixing.T)
        if step > 60:
            assert torchml.amari_distance(layer.unmixing, mixing) < 0.1
            owners.add(tuple((layer.unmixing @ mixing).abs().argmax(1).tolist()))
    assert len(owners) == 1


@pytest.mark.parametrize(("batch_size", "momentum", "corners"), [(1, 0.003, [0] * 4), (256, 0.05, [0, 3])])
def test_a_map_unfolds_over_its_stream_and_follows_when_that_moves(batch_size, momentum, corners):
    layer = SOMLayer(2, (6, 6), momentum=momentum, shrink_steps=100 * len(corners))
    for corner in corners:
        for _ in range(200):
            layer(torch.rand(batch_size, 2) + corner)
    x = torch.rand(2000, 2) + corner
    quantized, units, loss = layer.eval()(x)
    assert units.equal(torch.cdist(x.double(), layer.weights.double()).argmin(1))
    assert quantized.equal(layer.weights[units]) and loss == pytest.approx(0.25 * (quantized - x).square().mean())
    assert len(units.unique()) >= 33 and layer.topographic_error(x) < 0.1 and (quantized - x).norm(dim=1).mean() < 0.15
