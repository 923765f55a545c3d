import os
import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings
from matplotlib.figure import Figure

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


@pytest.fixture
def no_drawing(monkeypatch):
    """Figures are made, but saved as blanks, and TensorBoard gets none: drawing them is slow."""
    save, blank = Figure.savefig, Figure((0.1, 0.1))
    monkeypatch.setattr(Figure, "savefig", lambda _, *arguments, **options: save(blank, *arguments, **options))
    monkeypatch.setattr("torchml.Pipeline.views", lambda *_: {})


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets."""
    if "TORCHML_DATA" not in os.environ:
        pytest.skip("TORCHML_DATA is not set")
    return Path(os.environ["TORCHML_DATA"])


@pytest.fixture(scope="session")
def browser():
    """Headless Chromium, which keeps its console's messages for `get_log("browser")`."""
    webdriver = pytest.importorskip("selenium.webdriver")
    chromium, driver = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
    if not chromium or not driver:
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    quiet = [
        "disable-background-networking",
        "disable-component-update",
        "disable-sync",
        "disable-quic",
        "no-first-run",
    ]
    for switch in ["headless", "disable-gpu", "window-size=1200,900", *quiet]:
        options.add_argument(f"--{switch}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # it does not start as root otherwise
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as running:
        yield running
