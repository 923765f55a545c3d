"""Inputs that several benchmarks share. `data` is the folder of public data sets."""

import argparse
import os
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image


def arguments(description: str | None, cases: list[str], accelerator: str = "cpu") -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=os.environ.get("TORCHML_DATA"), help="the public data sets")
    parser.add_argument("--only", nargs="+", default=cases, choices=cases, metavar="CASE", help=", ".join(cases))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--accelerator", default=accelerator)
    return parser.parse_args()


def patches(folder: Path, side: int, n_rows: int, mode: str) -> np.ndarray:
    """Random square patches of the pictures under a folder, as float32 rows in [0, 1]."""
    rng = np.random.default_rng(0)
    files = sorted(path for path in folder.rglob("*") if path.suffix in (".jpg", ".tiff"))
    files = files[:: max(len(files) // 100, 1)]
    rows = []
    for file in files:
        windows = sliding_window_view(np.atleast_3d(Image.open(file).convert(mode)), (side, side), (0, 1))
        top, left = (rng.integers(size, size=n_rows // len(files) + 1) for size in windows.shape[:2])
        rows.append(windows[top, left].reshape(len(top), -1))
    return rng.permutation(np.concatenate(rows))[:n_rows].astype(np.float32) / 255


def laplace_mixture(n_rows: int, n_sources: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    return (rng.laplace(size=(n_rows, n_sources)) @ rng.normal(size=(n_sources, n_sources))).astype(np.float32)
