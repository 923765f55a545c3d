"""The leaf paper's sweep with honest measures, and `ImageClusterer` on leaves and other pictures.

python -m experiments.images DATA [sweep] [features] [robustness] [others] [--seeds 5] [--out FOLDER]

DATA holds leaves/, with a subfolder for each class, and scenes/. docs/benchmarks.md names their sources.
"""

import argparse
import time
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from sklearn.cluster import KMeans
from sklearn.preprocessing import scale

import torchml
from torchml import plots
from torchml.files.images import list_images
from torchml.som.lattice import DISTANCES, TOPOLOGIES
from torchml.som.stack import SOMStack
from torchml.vision.paper import TRANSFORMS, FeatureTransform, PaperFeatures
from torchml.vision.scores import agreement
from torchml.vision.stream import extract

RADII, EPOCHS = range(3, 21), 100
# The paper's 288 plotted maps, then the 112 of its tables.
SETTINGS = pd.DataFrame(
    [("radii", *each) for each in product(TOPOLOGIES, DISTANCES, RADII, ["none"])]
    + [("transforms", *each) for each in product(TOPOLOGIES, DISTANCES, [3], TRANSFORMS)],
    columns=["part", "topology", "distance", "radius", "transform"],
)


def train_sweep(features: torch.Tensor, seed: int, accelerator: str = "auto") -> tuple[SOMStack, torch.Tensor]:
    """All 400 maps as one stack, and the unit of each picture on each map."""
    shared: dict[str, Any] = {"epochs": EPOCHS, "neighbourhood": "bubble", "init": "sample"}
    maps = [
        torchml.SOM((15, 6), row.topology, lattice_distance=row.distance, radius=row.radius, seed=seed, **shared)
        for row in SETTINGS.itertuples()
    ]
    transformed = {name: FeatureTransform(name)(features) for name in TRANSFORMS}
    data = torch.stack([transformed[name] for name in SETTINGS["transform"]])
    stack = torchml.fit(SOMStack(maps), data, seed=seed, accelerator=accelerator)
    return stack, stack.predict(data)


def sweep(data: Path, seeds: range, out: Path) -> None:
    paths, classes = leaves(data)
    features, k, runs = extract(PaperFeatures(), paths), len(set(classes)), []
    for seed in seeds:
        started = time.perf_counter()
        stack, units = train_sweep(features, seed)
        print(f"seed {seed}: {len(stack)} maps in {time.perf_counter() - started:.1f} s", flush=True)
        scores = [agreement(classes, stack[n].clusters(k)[units[n]]) for n in range(len(stack))]
        runs.append(pd.concat([SETTINGS, pd.DataFrame(scores)], axis=1).assign(seed=seed))
    results = pd.concat(runs)
    results.to_csv(out / "sweep.csv", index=False)
    radii, transforms = (results[results["part"] == part] for part in ("radii", "transforms"))
    measures = ["accuracy", "nmi", "tpr", "fnr", "fpr", "tnr"]

    random, baselines = np.random.default_rng(0), []
    for seed in seeds:
        found = {
            "k-means": k_means(features, k, seed),
            "k-means, standardised": k_means(scale(features.double()), k, seed),
            "chance": random.integers(k, size=len(classes)),
        }
        baselines += [{"method": name, **agreement(classes, clusters)} for name, clusters in found.items()]
    baseline = pd.DataFrame(baselines).groupby("method", sort=False).mean()

    show("Accuracy, mean over radii and seeds", radii.pivot_table("accuracy", "topology", "distance"))
    show("Radii, mean over lattices, distances and seeds", radii.groupby("radius")[measures].mean())
    show("Transforms at radius 3", transforms.groupby("transform", sort=False)[measures].mean())
    show("Baselines", baseline)
    by_setting = radii.groupby(["topology", "distance", "radius"])["accuracy"]
    print(f"\nStandard deviation of accuracy between seeds: {by_setting.var().mean() ** 0.5:.4f}")
    print(f"and between settings, at one seed: {radii.groupby('seed')['accuracy'].var().mean() ** 0.5:.4f}")
    plot_radii(radii, baseline["accuracy"], out / "sweep.png")


def plot_radii(radii: pd.DataFrame, baseline: pd.Series, path: Path) -> None:
    made = plots.figure(11, 6.5)
    grid = made.subplots(3, len(TOPOLOGIES), sharex=True, sharey="row")
    for column, topology in zip(grid.T, TOPOLOGIES, strict=True):
        for axes, measure in zip(column, ["accuracy", "tpr", "fpr"], strict=True):
            for distance, runs in radii[radii["topology"] == topology].groupby("distance"):
                values = runs.groupby("radius")[measure]
                axes.plot(values.mean(), label=distance)
                axes.fill_between(RADII, values.min(), values.max(), alpha=0.15)
        for name, style in (("k-means", "--"), ("chance", ":")):
            column[0].axhline(baseline[name], color="black", linestyle=style, label=name)
        column[0].set_title(topology)
        column[-1].set(xlabel="starting radius", xticks=RADII[::4])
    for axes, label in zip(grid[:, 0], ["matched accuracy", "TPR = 1 - FNR", "FPR = 1 - TNR"], strict=True):
        axes.set_ylabel(label)
    made.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    made.suptitle("The paper's features on a 15 x 6 map: mean and range over the seeds")
    plots.save(made, path)


def features(data: Path, seeds: range, out: Path) -> None:
    for kind in ("paper", "edges", "resnet18.a1_in1k"):
        evaluate(f"leaves, {kind}", *leaves(data), seeds, kind)


def robustness(data: Path, seeds: range, out: Path) -> None:
    paths, classes = leaves(data)
    images, random = [Image.open(path).convert("RGB") for path in paths], np.random.default_rng(0)
    photographs = [photograph(image, random) for image in images]
    evaluate("tint, gradient and noise", photographs, classes, seeds)
    evaluate("any angle, size and place", [strew(image, random) for image in images], classes, seeds)
    model = torchml.fit(torchml.ImageClusterer(len(set(classes))), images)
    clusters = model.predict(images)
    for name, changed in {
        "turned by 90 degrees": [image.rotate(90, expand=True) for image in images],
        "halved": [image.resize((image.width // 2, image.height // 2)) for image in images],
        "with tint, gradient and noise": photographs,
    }.items():
        print(f"keep their cluster when {name}: {(model.predict(changed) == clusters).float().mean():.3f}")


def others(data: Path, seeds: range, out: Path) -> None:
    """Random crops, whose class is the picture that they were cut from."""
    import skimage.data

    names = ["brick", "grass", "gravel", "text", "page", "immunohistochemistry", "hubble_deep_field", "coins"]
    textures = [Image.fromarray(getattr(skimage.data, name)()) for name in names]
    scenes = [Image.open(path) for path in list_images(data / "scenes")]
    for title, sources, side, angle in (("textures", textures, 170, 180), ("scenes", scenes, 240, 10)):
        random, classes = np.random.default_rng(0), np.repeat(range(len(sources)), 30)
        crops = [photograph(crop(sources[n], side, angle, random), random, strength=0.4) for n in classes]
        for kind in ("paper", "edges", "resnet18.a1_in1k"):
            evaluate(f"{title}, {kind}", crops, classes, seeds, kind)


def evaluate(title: str, pictures: list[Any], classes: Any, seeds: range, kind: str = "edges") -> None:
    k, scores = len(set(classes)), []
    for seed in seeds:
        model = torchml.fit(torchml.ImageClusterer(k, kind), pictures, seed=seed)
        scores.append(agreement(classes, model.place(model.known)[1]))
    plain = extract(model.extractor, pictures).double()
    plain = scale(plain) if kind in ("paper", "edges") else plain
    peer = np.mean([agreement(classes, k_means(plain, k, seed))["accuracy"] for seed in seeds])
    accuracy, nmi = (pd.DataFrame(scores)[name] for name in ("accuracy", "nmi"))
    print(
        f"{title:<30} accuracy {accuracy.mean():.3f} ({accuracy.min():.3f} to {accuracy.max():.3f})"
        f"  NMI {nmi.mean():.3f}  k-means on the same features {peer:.3f}",
        flush=True,
    )


def photograph(image: Image.Image, random: np.random.Generator, strength: float = 1.0) -> Image.Image:
    """Each channel times 0.75 to 1.1, light that varies by up to 30% either way, and noise of up to 0.05."""
    pixels = np.asarray(image.convert("RGB")) / 255
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in pixels.shape[:2]), indexing="ij")
    angle = random.uniform(0, 2 * np.pi)
    light = 1 + strength * random.uniform(0.1, 0.3) * (np.cos(angle) * x + np.sin(angle) * y)
    pixels = pixels * (1 + strength * random.uniform(-0.25, 0.1, 3)) * light[..., None]
    pixels += random.normal(0, strength * random.uniform(0.01, 0.05), pixels.shape)
    return Image.fromarray((255 * pixels.clip(0, 1)).astype(np.uint8))


def strew(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """The leaf at any angle, somewhere on a sheet up to 1.5 times as wide and high."""
    paper = tuple(np.median(np.asarray(image)[0], axis=0).astype(int).tolist())
    image = image.rotate(random.uniform(0, 360), Image.Resampling.BICUBIC, expand=True, fillcolor=paper)
    margins = (image.size * random.uniform(0, 0.5, 2)).astype(int)
    sheet = Image.new("RGB", tuple((image.size + margins).tolist()), paper)
    sheet.paste(image, tuple(random.integers(margins + 1).tolist()))
    return sheet


def crop(image: Image.Image, side: int, angle: float, random: np.random.Generator) -> Image.Image:
    side = int(side * random.uniform(0.75, 1))
    left, top = random.integers(np.array(image.size) - side).tolist()
    turned = image.crop((left, top, left + side, top + side)).rotate(random.uniform(-angle, angle), Image.BICUBIC)
    corner = int(0.15 * side)  # which turning leaves empty
    return turned.crop((corner, corner, side - corner, side - corner))


def leaves(data: Path) -> tuple[list[Path], list[str]]:
    paths = list_images(data / "leaves")
    return paths, [path.parent.name for path in paths]


def k_means(features: Any, k: int, seed: int) -> np.ndarray:
    return KMeans(k, n_init=10, random_state=seed).fit_predict(np.asarray(features))


def show(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n{table.round(3).to_string()}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sweep, features, robustness, others)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--out", type=Path, default=Path("runs/leaf-paper"))
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    for name in given.parts or parts:
        parts[name](given.data, range(given.seeds), given.out)
