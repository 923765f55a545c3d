"""Clusters of drawn leaves."""

from pathlib import Path

from torchml.cli.images import command
from torchml.cli.run import Run
from torchml.vision.drawn import KINDS, draw_leaf

LEAVES_PER_KIND = 15


def demo(folder: Path) -> str:
    for kind in KINDS:
        (folder / "leaves" / kind).mkdir(parents=True, exist_ok=True)
        for seed in range(LEAVES_PER_KIND):
            draw_leaf(kind, seed).save(folder / "leaves" / kind / f"{kind}-{seed:02}.png")
    found = command(folder / "leaves", Run(folder / "images"), clusters=len(KINDS))
    return f"A map sorted {found['pictures']} drawn leaves into their kinds, {found['accuracy']:.0%} of them rightly."
