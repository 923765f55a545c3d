"""The few made-up medical tests that tell the ill from the well."""

from pathlib import Path

import numpy as np
import pandas as pd

from torchml.cli.run import Run
from torchml.cli.select import command

N_CASES, N_TESTS, ILL_SHARE = 600, 12, 0.35
SHIFTS = {"test_2": 1.8, "test_5": -1.4, "test_9": 1.2}  # of the ill, in standard deviations


def demo(folder: Path) -> str:
    random = np.random.default_rng(0)
    ill = random.random(N_CASES) < ILL_SHARE
    cases = pd.DataFrame(random.normal(size=(N_CASES, N_TESTS))).add_prefix("test_")
    cases[list(SHIFTS)] += np.outer(ill, list(SHIFTS.values()))
    cases.round(3).assign(state=np.where(ill, "ill", "well")).to_csv(folder / "cases.csv", index=False)
    found = command(folder / "cases.csv", Run(folder / "select"), "state", compare_rows=0)["selected"]
    return f"Of {N_TESTS} made-up tests, three of which differ between the classes, select kept {', '.join(found)}."
