"""Three signals, mixed and found again."""

from pathlib import Path

import numpy as np
import pandas as pd

from torchml.cli.ica import command
from torchml.cli.run import Run

RATE, SECONDS = 500, 8


def demo(folder: Path) -> str:
    random = np.random.default_rng(0)
    time = np.arange(RATE * SECONDS) / RATE
    tone = np.sin(2 * np.pi * 3 * time)
    sawtooth = 2 * (1.3 * time % 1) - 1
    spikes = random.laplace(size=len(time)) ** 3 / 20
    hidden = np.stack([tone, sawtooth, spikes], axis=1)
    mixed = pd.DataFrame(hidden @ random.uniform(0.3, 1, (3, 3)), columns=["left", "middle", "right"])
    mixed.to_csv(folder / "mixed.csv", index=False)

    command([folder / "mixed.csv"], Run(folder / "ica"), rate=RATE)
    found = pd.read_csv(folder / "ica" / "sources.csv")
    correlations = np.corrcoef(hidden.T, found.T)[:3, 3:]
    worst = np.abs(correlations).max(axis=1).min()
    return f"ICA unmixed a tone, a sawtooth and spikes, each with a correlation of {worst:.3f} or more."
