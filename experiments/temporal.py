"""How much of the past four kinds of map remember, and clusters of EEG windows.

python -m experiments.temporal DATA [--out FOLDER]

DATA holds series/mackey_glass.dat and signals/eeg.npy. docs/benchmarks.md names their sources.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import torchml
from torchml import plots
from torchml.plots.maps import receptive_fields

LAGS, RATE = 12, 128
BANDS = [(1, 4), (4, 8), (8, 13), (13, 30)]  # Hz


def memory(data: Path, out: Path) -> None:
    """Temporal quantisation error on the last quarter of each series, as a share of its standard deviation."""
    series = {
        "Mackey-Glass": torch.tensor(np.loadtxt(data / "series/mackey_glass.dat")).float(),
        "White noise": torch.rand(20_000, generator=torch.Generator().manual_seed(0)),
    }
    for title, x in series.items():
        maps = {
            "SOM": torchml.SOM((10, 10)),
            "TKM": torchml.TemporalKohonenMap((10, 10), leak=0.5),
            "RSOM": torchml.RecurrentSOM((10, 10), leak=0.5),
            "Recursive SOM": torchml.RecursiveSOM((10, 10)),
        }
        past, later, errors = x[: len(x) * 3 // 4], x[len(x) * 3 // 4 :], {}
        for name, model in maps.items():
            winners = torchml.fit(model, past).predict(later)
            errors[name] = (torchml.temporal_quantization_error(later, winners, LAGS) / later.std()).numpy()
            plots.save(receptive_fields(model.lattice, later[:, None], winners), out / f"{title}, {name}.png")
        print(f"\n{title}\n{pd.DataFrame(errors).rename_axis('lag').T.to_string(float_format='{:.2f}'.format)}")


def eeg(data: Path) -> None:
    """Band powers of half-second windows. Blinks, told by a threshold on the forehead's channel, are never shown."""
    x = torchml.HighPass(1, RATE)(torch.from_numpy(np.load(data / "signals/eeg.npy")))
    windows = x.unfold(0, RATE // 2, RATE // 8)
    power = torch.fft.rfft(windows * torch.hann_window(RATE // 2), RATE).abs().square()
    features = torch.cat([power[..., low:high].sum(-1).log() for low, high in BANDS], dim=1)
    blinks, rows = windows[:, 0, RATE // 8 : -RATE // 8].amax(1) > 100, {}
    for leak in (1, 0.5, 0.2):
        model = torchml.fit(torchml.RecurrentSOM((10, 10), leak, standardize=True), features)
        units = model.predict(features)
        clusters = model.clusters(5)[units]
        crowded = units[blinks].bincount(minlength=100) > units.bincount(minlength=100) / 2
        rows[f"leak {leak}"] = {
            "seconds in a cluster": len(clusters) / 8 / (1 + int(clusters.diff().count_nonzero())),
            "blinks on units that are mostly blinks": float(crowded[units[blinks]].float().mean()),
        }
    print(f"\nEEG: {len(features):,} windows, {int(blinks.sum())} with a blink\n{pd.DataFrame(rows).round(2)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/temporal-maps"))
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    memory(given.data, given.out)
    eeg(given.data)
