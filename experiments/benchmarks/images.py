"""Image features and the leaf paper's sweep: `python -m experiments.benchmarks.images --data DIR`."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy import ndimage
from skimage.feature import graycomatrix, graycoprops

from experiments.benchmarks.harness import compare
from experiments.benchmarks.inputs import arguments
from experiments.images import leaves, train_sweep
from torchml.vision.edges import EdgeFeatures
from torchml.vision.paper import KERNEL, PaperFeatures
from torchml.vision.stream import extract

ROW, COLUMN = np.mgrid[:8, :8]


def reference_features(path: Path, properties: Callable[[np.ndarray], list[float]]) -> np.ndarray:
    """The paper's 25 features with Pillow, SciPy and scikit-image."""
    with Image.open(path) as image:
        image.draft("L", None)
        grey = np.asarray(image.convert("L"), dtype=np.float32) / 255
    f = ndimage.correlate(grey, np.divide(KERNEL, np.sum(KERNEL)))[1:, 1:]
    differences = [
        f[:-2, :-2] - f[2:, 2:],
        f[1:-1, :-2] - f[1:-1, 2:],
        f[2:, :-2] - f[:-2, 2:],
        f[:-2, 1:-1] - f[2:, 1:-1],
    ]
    images = [(20 * each + 4.0001).clip(0, 7) for each in differences] + [sum(d * d for d in differences) > 0.01]
    matrices = [graycomatrix(levels.astype(np.uint8), [1], [0], levels=8, normed=True) for levels in images]
    return np.concatenate([properties(matrix) for matrix in matrices])


def with_graycoprops(matrix: np.ndarray) -> list[float]:
    contrast, correlation, energy, entropy = (
        graycoprops(matrix, name)[0, 0] for name in ("contrast", "correlation", "ASM", "entropy")
    )
    homogeneity = (matrix[..., 0, 0] / (1 + abs(ROW - COLUMN))).sum()  # scikit-image squares the distance
    return [contrast, correlation, energy, homogeneity, entropy / np.log(2)]


def with_numpy(matrix: np.ndarray) -> list[float]:
    p = matrix[..., 0, 0]
    i, j, apart = ROW - (p * ROW).sum(), COLUMN - (p * COLUMN).sum(), abs(ROW - COLUMN)
    spread = np.sqrt((p * i**2).sum() * (p * j**2).sum())
    correlation = (p * i * j).sum() / spread if spread else 1
    entropy = -(p[p > 0] * np.log2(p[p > 0])).sum()
    return [(p * apart**2).sum(), correlation, (p**2).sum(), (p / (1 + apart)).sum(), entropy]


if __name__ == "__main__":
    given = arguments(__doc__, ["paper", "edges", "sweep"])
    paths, _ = leaves(given.data)
    like = torch.empty(0, device=given.accelerator)
    features = extract(PaperFeatures(), paths)
    if "paper" in given.only:
        contenders = {
            "torchml": lambda _: extract(PaperFeatures(), paths, like).cpu().numpy(),
            "scikit-image loop": lambda _: np.stack([reference_features(path, with_graycoprops) for path in paths]),
            "the same, own properties": lambda _: np.stack([reference_features(path, with_numpy) for path in paths]),
        }
        title = f"The paper's features of {len(paths)} files"
        compare(title, contenders, lambda x: {"difference": abs(x - features.numpy()).max()}, given.repeats)
    if "edges" in given.only:
        title = f"The default features of {len(paths)} files"
        compare(title, {"torchml": lambda _: extract(EdgeFeatures(), paths, like)}, lambda _: {}, given.repeats)
    if "sweep" in given.only:
        ours = {"torchml": lambda seed: train_sweep(features, seed, given.accelerator)}
        compare("The paper's 400 maps", ours, lambda _: {}, given.repeats)
