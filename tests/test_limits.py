import pytest

from torchml import limits


def test_a_containers_limit_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CONTAINER_LIMITS", [tmp_path / "absent", tmp_path / "memory.max"])
    (tmp_path / "memory.max").write_text("max\n")
    limits.require_memory(3e8, "this", "shrink it")
    (tmp_path / "memory.max").write_text("200000000\n")
    with pytest.raises(ValueError, match=r"needs 0\.3 GB of memory and there is 0\.2 GB: shrink it"):
        limits.require_memory(3e8, "this", "shrink it")
