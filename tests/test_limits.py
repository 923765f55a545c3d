import pytest

from tests.fake_cuda import fake_cuda
from torchml import limits
from torchml.data import block_values


def test_a_containers_limit_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CONTAINER_LIMITS", [tmp_path / "absent", tmp_path / "memory.max"])
    (tmp_path / "memory.max").write_text("max\n")
    limits.require_memory(3e8, "this", "shrink it")
    (tmp_path / "memory.max").write_text("200000000\n")
    with pytest.raises(ValueError, match=r"needs 0\.3 GB of memory and there is 0\.2 GB: shrink it"):
        limits.require_memory(3e8, "this", "shrink it")


def test_on_a_gpu_its_own_free_memory_counts():
    with fake_cuda(free_bytes=2 * 10**8) as device:
        assert 32 * block_values(device) <= 2 * 10**8
        with pytest.raises(ValueError, match=r"0\.3 GB of the GPU's memory and there is 0\.2 GB"):
            limits.require_memory(3e8, "this", "shrink it", device)
