"""The leaf paper's sweep with honest measures, and `ImageClusterer` on leaves and other pictures.

python -m experiments.images DATA [sweep] [features] [robustness] [--seeds 5] [--out FOLDER]

DATA holds the SETS, with a subfolder for each class. docs/benchmarks.md names their sources.
"""

import argparse
import io
import time
import warnings
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageFilter
from sklearn.cluster import AgglomerativeClustering, KMeans, SpectralClustering
from sklearn.preprocessing import scale

import torchml
from torchml import plots
from torchml.files.images import list_images
from torchml.som.lattice import DISTANCES, TOPOLOGIES
from torchml.som.stack import SOMStack
from torchml.vision.paper import TRANSFORMS, FeatureTransform, PaperFeatures
from torchml.vision.scores import agreement
from torchml.vision.stream import extract

SETS = {"leaves": "leaves"} | {name: f"pictures/{name}" for name in ("coil20", "kth_tips", "flowers17", "mpeg7")}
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
    """Each set with each kind of features, which are computed once and kept in `out`."""
    rows = {}
    for kind, name in [("paper", "leaves"), *product(("edges", "resnet18.a1_in1k"), SETS)]:
        paths, classes = labelled(data / SETS[name])
        kept = out / f"{name}_{kind}.npz"
        if not kept.exists():
            np.savez(kept, **described(paths, kind))
        rows[kind, name] = evaluate(paths, classes, seeds, kind, np.load(kept))
    show("Accuracy, with every method on the same vectors", pd.DataFrame(rows).T)


def robustness(data: Path, seeds: range, out: Path) -> None:
    """Under changes other than the tints, shading and noise that the metric is trained on."""
    paths, classes = leaves(data)
    images, random = [Image.open(path).convert("RGB") for path in paths], np.random.default_rng(0)
    spoilt = [spoil(image, random) for image in images]
    changed = {"blurred and compressed": spoilt, "any angle, size and place": [strew(each, random) for each in images]}
    rows = {name: evaluate(each, classes, seeds, "edges", described(each, "edges")) for name, each in changed.items()}
    show("Accuracy", pd.DataFrame(rows).T)

    model = torchml.fit(torchml.ImageClusterer(len(set(classes))), images[::2])
    new = images[1::6]
    clusters = model.predict(new)
    print(f"new leaves that get -1: {(clusters < 0).float().mean():.3f}")
    for name, pictures in {
        "turned by 90 degrees": [image.rotate(90, expand=True) for image in new],
        "halved": [image.reduce(2) for image in new],
        "blurred and compressed": spoilt[1::6],
    }.items():
        print(f"keep their cluster when {name}: {(model.predict(pictures) == clusters).float().mean():.3f}")
    others = [path for name in SETS if name != "leaves" for path in list_images(data / SETS[name])[::25]]
    print(f"pictures of the other sets that get -1: {(model.predict(others) < 0).float().mean():.3f}")


def described(pictures: list[Any], kind: str) -> dict[str, np.ndarray]:
    """The features that a fit computes first."""
    model, state = torchml.ImageClusterer(1, kind), {}
    with torch.no_grad():
        list(model.learn(model.read(pictures), state))
    return {name: state[name].numpy() for name in ("features", "disturbances")}


def evaluate(pictures: list[Any], classes: Any, seeds: range, kind: str, found: Any) -> dict[str, float]:
    """The peers get the vectors that the map gets, with the learned metric."""
    k, rows = len(set(classes)), []
    model = torchml.ImageClusterer(k, kind)
    for seed in seeds:
        state = {name: torch.from_numpy(found[name]) for name in ("features", "disturbances")}
        model.som.reset()
        with torch.no_grad():
            list(model.learn(model.read(pictures).seeded(seed), state | {"described": len(pictures)}))
        vectors = model.known.numpy()
        spectral = SpectralClustering(k, affinity="nearest_neighbors", random_state=seed)
        with warnings.catch_warnings(action="ignore"):  # that the graph is not connected
            clusters = {
                "ImageClusterer": model.place(model.known)[1],
                "k-means": k_means(vectors, k, seed),
                "Ward": AgglomerativeClustering(k).fit_predict(vectors),
                "spectral": spectral.fit_predict(vectors),
            }
        rows.append({name: agreement(classes, each)["accuracy"] for name, each in clusters.items()})
    return pd.DataFrame(rows).mean().to_dict() | {"classes": k, "chosen": len(model.som.clusters().unique())}


def spoil(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """Out of focus by up to a pixel, and saved as a JPEG of quality 30 to 70."""
    file = io.BytesIO()
    image.filter(ImageFilter.GaussianBlur(random.uniform(0, 1))).save(
        file, "JPEG", quality=int(random.integers(30, 71))
    )
    return Image.open(file).convert("RGB")


def strew(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """The leaf at any angle, somewhere on a sheet up to 1.5 times as wide and high."""
    paper = tuple(np.median(np.asarray(image)[0], axis=0).astype(int).tolist())
    image = image.rotate(random.uniform(0, 360), Image.Resampling.BICUBIC, expand=True, fillcolor=paper)
    margins = (image.size * random.uniform(0, 0.5, 2)).astype(int)
    sheet = Image.new("RGB", tuple((image.size + margins).tolist()), paper)
    sheet.paste(image, tuple(random.integers(margins + 1).tolist()))
    return sheet


def labelled(folder: Path) -> tuple[list[Path], list[str]]:
    paths = list_images(folder)
    return paths, [path.parent.name for path in paths]


def leaves(data: Path) -> tuple[list[Path], list[str]]:
    return labelled(data / "leaves")


def k_means(features: Any, k: int, seed: int) -> np.ndarray:
    return KMeans(k, n_init=10, random_state=seed).fit_predict(np.asarray(features))


def show(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n{table.round(3).to_string()}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sweep, features, robustness)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--out", type=Path, default=Path("runs/leaf-paper"))
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    for name in given.parts or parts:
        parts[name](given.data, range(given.seeds), given.out)
