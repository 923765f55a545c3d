import pytest
import torch

from tests.fake_cuda import Costs, deterministic, fake_cuda, tf32
from torchml import modes


@pytest.mark.parametrize(
    "stray",
    [lambda x: x + torch.ones(2), lambda x: x[:1].numpy(), lambda x: torch.ones(2)[x.long()], torch.ones(2).add_],
)
def test_a_stray_cpu_tensor_is_caught(stray):
    with fake_cuda() as device:
        x = torch.ones(2, device=device)
        assert (2 * x).is_cuda and x.cpu().is_cpu and torch.ones(1).to(x).device == device
        with pytest.raises(AssertionError):
            stray(x)


def test_two_gpus_do_not_mix():
    with fake_cuda(1) as second:
        x = torch.ones(2, device=second)
        assert (x + x).device == second and x.to("cuda").device.index == 0
        with pytest.raises(AssertionError, match="two GPUs"):
            x + x.to("cuda")


def test_products_round_as_tf32_when_that_is_allowed():
    with fake_cuda() as device:
        x = torch.tensor([[1 + 2**-12]], device=device)
        assert (x @ x).item() > 1
        with tf32():
            assert (x @ x).item() == 1 and (x.double() @ x.double()).item() > 1
            with modes.full_precision():
                assert (x @ x).item() > 1


def test_atomic_sums_come_in_any_order_unless_torch_is_deterministic():
    def sums():
        return {x.new_zeros(1).index_add_(0, torch.zeros_like(x).long(), x).item() for _ in range(20)}

    with fake_cuda() as device:
        x = torch.randn(1000, generator=torch.Generator().manual_seed(0)).to(device)
        assert len(sums()) > 1
        with deterministic():
            assert len(sums()) == 1
            with pytest.raises(RuntimeError, match="deterministic"):
                x.median(0)


def test_launches_and_waits_are_counted():
    costs = Costs()
    with fake_cuda(costs=costs) as device:
        x = torch.ones(4, 2).to(device, non_blocking=True)  # a launch
        y = x.T[0].view(2, 2)  # none
        y = (y + 1).mul_(2)  # two
        assert (costs.launches.total(), costs.waits.total()) == (3, 0)
        y.sum().item(), y[y > 0], y.cpu(), torch.ones(1).to(device)
    assert costs.waits.total() == 4
