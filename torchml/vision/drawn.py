"""Drawings of leaves, for the demo and the tests."""

import numpy as np
from PIL import Image, ImageDraw

# The outline's half-width, lobes and their depth, and the number of veins on each side.
KINDS = {
    "narrow": (0.25, 0, 0.0, 0),
    "veined": (0.6, 0, 0.0, 8),
    "lobed": (0.9, 5, 0.3, 2),
    "toothed": (0.8, 24, 0.08, 0),
}


def draw_leaf(kind: str, seed: int, side: int = 160) -> Image.Image:
    """A leaf of one of the `KINDS`, at a random angle, size, place and shade of green."""
    random = np.random.default_rng([seed, list(KINDS).index(kind)])
    width, n_lobes, depth, n_veins = KINDS[kind]
    width *= random.uniform(0.9, 1.1)
    turn = side * random.uniform(0.28, 0.42) * np.exp(2j * np.pi * random.random())
    centre = side * complex(*random.uniform(0.46, 0.54, 2))

    def placed(points: np.ndarray) -> list[tuple[float, float]]:
        return [(point.real, point.imag) for point in centre + turn * points]

    angle = np.linspace(0, 2 * np.pi, 360)
    outline = (np.cos(angle) + 1j * width * np.sin(angle)) * (1 - depth + depth * np.cos(n_lobes * angle))
    image = Image.new("RGB", (side, side), (245, 243, 238))
    pen = ImageDraw.Draw(image)
    pen.polygon(placed(outline), fill=tuple(random.integers((30, 80, 20), (70, 130, 50)).tolist()))
    for x in np.linspace(-0.5, 0.4, n_veins):
        pen.line(placed(x + np.array([0.2 + 0.35j, 0, 0.2 - 0.35j])), fill=(130, 170, 90), width=2)
    return image
