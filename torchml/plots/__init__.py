"""Tensors in, matplotlib figures out. Nothing here touches pyplot or matplotlib's settings."""

import os
import warnings

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from torchml.files.atomic import atomic


def figure(width: float = 8, height: float = 5) -> Figure:
    """An empty figure of this size in inches, which lays itself out."""
    made = Figure(figsize=(width, height), dpi=110, layout="constrained")
    FigureCanvasAgg(made)
    return made


def plain(text: object, limit: int = 40) -> str:
    r"""A user's text as a label of one short line, which matplotlib will not read as mathematics.

    >>> print(plain("$x_ and\n$y"))
    \$x_ and \$y
    """
    line = " ".join("".join(c if c.isprintable() else " " for c in str(text)).split())
    line = line if len(line) <= limit else line[: limit - 1] + "…"
    # A legend leaves out labels that start with an underscore.
    return (" " if line.startswith("_") else "") + line.replace("$", r"\$")


def save(made: Figure, path: str | os.PathLike) -> None:
    with atomic(path) as temporary, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        FigureCanvasAgg(made).print_png(temporary, pil_kwargs={"compress_level": 3})  # `savefig` draws twice
