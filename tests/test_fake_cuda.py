import pytest
import torch

from tests.fake_cuda import fake_cuda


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
