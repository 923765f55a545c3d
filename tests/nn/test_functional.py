import pytest
import torch
from sklearn.decomposition import FastICA

import torchml
from torchml.functional import ica


def problems(*shape, seed=0):
    generator = torch.Generator().manual_seed(seed)
    flat = torch.rand(shape, generator=generator, dtype=torch.float64) - 0.5
    sources = torch.where(torch.arange(shape[-1]) % 2 == 0, 9 * flat**5, flat)
    mixing = torch.randn(*shape[:-2], shape[-1], shape[-1], generator=generator, dtype=torch.float64)
    return sources @ mixing.mT + 2, mixing


def test_it_gives_what_the_learner_and_scikit_learn_do():
    x, mixing = problems(2, 3, 2000, 4)
    unmixing = ica(x)
    assert unmixing.shape == (2, 3, 4, 4)
    assert max(map(torchml.amari_distance, unmixing.flatten(0, 1), mixing.flatten(0, 1))) < 0.04
    learner = torchml.fit(torchml.FastICA(tol=1e-12), x[1, 2])
    torch.testing.assert_close(unmixing[1, 2], learner.unmixing.data, rtol=1e-3, atol=1e-3)
    theirs = FastICA(tol=1e-12, random_state=0).fit(x[0, 0].numpy())
    assert torchml.amari_distance(unmixing[0, 0], theirs.mixing_) < 1e-5
    torch.testing.assert_close(ica(x.float()), unmixing.float(), rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize("n_features", [1, 2, 4])
def test_the_first_and_second_derivatives(n_features):
    x = problems(2, 300, n_features)[0].requires_grad_()
    assert torch.autograd.gradcheck(ica, x, fast_mode=True, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(ica, x, fast_mode=True)


def test_vmap_of_values_and_gradients():
    x = problems(3, 300, 3)[0].requires_grad_()
    torch.testing.assert_close(torch.vmap(ica, in_dims=1)(x.transpose(0, 1)), ica(x))
    (expected,) = torch.autograd.grad(ica(x).sin().sum(), x)
    torch.testing.assert_close(torch.vmap(torch.func.grad(lambda one: ica(one).sin().sum()))(x), expected)
    jacobian = torch.func.jacrev(lambda one: ica(one).sin())(x[0].detach())
    torch.testing.assert_close(jacobian.sum((0, 1)), expected[0])


def test_what_is_saved_for_the_gradient_does_not_grow_with_the_iterations():
    x, sizes = problems(500, 3)[0].requires_grad_(), {0.1: [], 1e-12: []}
    for tol, saved in sizes.items():
        with torch.autograd.graph.saved_tensors_hooks(lambda t, saved=saved: saved.append(t.numel()), lambda _: None):
            ica(x, tol)
    assert sizes[0.1] == sizes[1e-12]


def test_a_spoilt_problem_leaves_the_others_alone():
    x, _ = problems(4, 300, 3)
    expected = ica(x[3])
    x[0, 5, 1], x[1, :, 2], x[2] = torch.nan, 7, 0
    with pytest.warns(match="did not converge"):
        ica(x, max_iter=1)
    found = ica(x)
    assert found[0].isnan().all() and found[1:].isfinite().all()
    torch.testing.assert_close(found[3], expected)
    with pytest.raises(torchml.InputError, match="more samples"):
        ica(x.mT)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_redundant_features_give_silent_last_sources(dtype):
    x = problems(2000, 3)[0].to(dtype)
    expected = (x - x.mean(0)) @ ica(x).mT
    constant, total = torch.full_like(x[:, :1], 0.1), x.sum(1, keepdim=True)
    for extra in ([constant], [total], [constant, total, x[:, :1]]):
        wide = torch.cat([x, *extra], dim=1).requires_grad_()
        found = (wide - wide.mean(0)) @ ica(wide).mT
        assert (expected.T @ found[:, :3] / len(x)).amax(1).min() > 0.999 and found[:, 3:].abs().max() < 0.01
        found.tanh().square().mean().backward()
        assert wide.grad.abs().max() < 1
    assert ica(torch.zeros_like(x)).isfinite().all()
