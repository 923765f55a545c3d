"""Edge detectors from pictures of overlapping discs, which have the statistics of natural scenes."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from torchml.cli.run import Run
from torchml.cli.scenes import command

N_PICTURES, N_DISCS = 4, 3000
SIDE = 512  # pixels, which are then halved so that the edges are smooth
RADII = (8, 100)  # pixels


def demo(folder: Path) -> str:
    random = np.random.default_rng(0)
    (folder / "discs").mkdir(exist_ok=True)
    for number in range(N_PICTURES):
        _discs(random).save(folder / "discs" / f"{number}.png")
    found = command(folder / "discs", Run(folder / "scenes"), patch=10, samples=20_000, layers=150)
    return (
        f"LMICA learned {found['components']} edge detectors from pictures of discs, "
        f"about {found['length_to_width']['median']:.1f} times as long as they are wide."
    )


def _discs(random: np.random.Generator) -> Image.Image:
    smallest, largest = RADII
    centres = random.uniform(0, SIDE, (N_DISCS, 2))
    radii = 1 / random.uniform(1 / largest, 1 / smallest, N_DISCS)  # many small ones and a few large
    picture = Image.new("L", (SIDE, SIDE))
    for centre, radius in zip(centres, radii, strict=True):
        ImageDraw.Draw(picture).circle(tuple(centre), radius, int(random.integers(256)))
    return picture.reduce(2)
