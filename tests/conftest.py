import os
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=20,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.harness")


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where the common learner tests put their data: cpu or cuda")


@pytest.fixture(scope="session")
def device(request):
    return torch.device(request.config.getoption("--device"))


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets."""
    if "TORCHML_DATA" not in os.environ:
        pytest.skip("TORCHML_DATA is not set")
    return Path(os.environ["TORCHML_DATA"])
