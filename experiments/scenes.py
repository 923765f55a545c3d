"""The LMICA paper's study of small and large natural scenes: its Figures 1 to 6 and Table 1.

python -m experiments.scenes FOLDER [--out FOLDER] [--layers 1000] [--sets 10]

FOLDER holds pictures. docs/benchmarks.md names the source of the paper's.
"""

import argparse
from pathlib import Path

import pandas as pd
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import torchml
from torchml import plots
from torchml.cli import scenes
from torchml.cli.run import Run
from torchml.files.images import list_images, read_image
from torchml.plots import scenes as drawings
from torchml.scenes.edges import Edges, edge_statistics
from torchml.scenes.patches import sample_patches
from torchml.scenes.watching import as_images

PAPER = {"small": [1.84, 1.53, 1.69, 1.55], "large": [2.15, 1.23, 2.53, 1.70]}
ROWS = ["length, mean", "length, median", "length to width, mean", "length to width, median"]


def small_scenes(folder: Path, sets: int) -> list[torch.Tensor]:
    """FastICA's filters for each set of 30,000 patches of 12 x 12."""
    pictures = [read_image(path, grey=True)[0] for path in list_images(folder)]
    models = (torchml.fit(torchml.FastICA(), sample_patches(pictures, 12, 30_000, n), seed=n) for n in range(sets))
    return [as_images(model.unmixing) for model in models]


def measures(found: Edges) -> dict[str, float]:
    ratio, slant = found.length / found.width, (found.orientation.rad2deg() + 45) % 90 - 45
    table_1 = [found.length.mean(), found.length.median(), ratio.mean(), ratio.median()]
    shares = {
        "within 15 degrees of an axis (a third by chance)": slant.abs() < 15,
        "shorter than 1.5": found.length < 1.5,
        "longer than 6": found.length > 6,
    }
    values = dict(zip(ROWS, table_1, strict=True)) | {name: of.double().mean() for name, of in shares.items()}
    return {name: float(value) for name, value in values.items()}


def main(folder: Path, out: Path, layers: int, sets: int) -> None:
    run = out / "large"
    if not (run / "metrics.json").exists():
        scenes.command(folder, Run(run, resume=True), layers=layers)
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    curves = {"training": events.Scalars("LMICA/contrast"), "left out": events.Scalars("LMICA/contrast/left out")}
    lines = {name: ([e.step + 1 for e in each], [e.value for e in each]) for name, each in curves.items()}
    plots.save(drawings.curves(lines, "layers"), out / "contrast.png")

    small = small_scenes(folder, sets)
    plots.save(drawings.filters(small[0], "FastICA on 12 x 12 patches"), out / "small_filters.png")
    large = pd.read_csv(run / "edges.csv")
    studies = {
        "small": (edge_statistics(torch.cat(small)), 12),
        "large": (Edges(*(torch.tensor(large[name]) for name in Edges._fields)), 64),
    }
    plots.save(drawings.edges(studies), out / "edges.png")
    table = {}
    for name, (found, _) in studies.items():
        table |= {name: measures(found), f"{name}, paper": dict(zip(ROWS, PAPER[name], strict=True))}
    print(pd.DataFrame(table).round(3).to_string(na_rep=""))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/scenes-paper"))
    parser.add_argument("--layers", type=int, default=1000)
    parser.add_argument("--sets", type=int, default=10)
    main(**vars(parser.parse_args()))
