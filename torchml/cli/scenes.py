"""`torchml scenes`: learn edge detectors from patches of pictures."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from torchml.cli.ica import Method, learner
from torchml.cli.run import Run
from torchml.cli.terminal import is_first_process, say
from torchml.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

    from torchml.data import Data

LEFT_OUT, WATCHED = 20_000, 2048  # patches that are measured at the end, and during training
MOST_PIXELS = 2**27
MEASUREMENTS = 50  # of LMICA's contrast, in a run


def command(
    folder: Annotated[Path, typer.Argument(help="Pictures of natural scenes.")],
    run: Run,
    patch: Annotated[int, typer.Option(help="The side of a patch, in pixels.", min=2)] = 64,
    samples: Annotated[int, typer.Option(help="How many patches to train on.", min=1)] = 100_000,
    layers: Annotated[int | None, typer.Option(help="Of lmica.", min=1, show_default="1000")] = None,
    method: Annotated[Method, typer.Option(help="The solver.")] = Method.lmica,
    components: Annotated[int | None, typer.Option(help="How many.", min=1, show_default="the rank")] = None,
    max_iter: Annotated[int | None, typer.Option(help="Of the other solvers.", min=1)] = None,
) -> dict[str, Any]:
    """Learn edge detectors from square patches of pictures."""
    from torchml.ica.patches import representative, sample_patches
    from torchml.ica.scenes import SceneWatcher
    from torchml.limits import require_memory

    with run.start("scenes"):
        if samples <= patch**2:
            raise InputError(f"patches of {patch} x {patch} need more than {patch**2:,} samples: raise --samples")
        require_memory(4.4 * patch**2 * samples, f"training on {samples:,} patches", "lower --samples or --patch")
        layers = layers or (1000 if method == Method.lmica else None)
        model = learner(method, n_components=components, n_layers=layers, max_iter=max_iter)
        pictures = _read(folder, patch)
        training = sample_patches(pictures, patch, samples, 2 * run.seed)
        left_out = sample_patches(pictures, patch, LEFT_OUT, 2 * run.seed + 1)
        sets = {"left out": left_out} | ({} if layers else {"training sample": training})
        watched = {name: representative(patches, WATCHED) for name, patches in sets.items()}
        run.fit(model, training, watcher=SceneWatcher(model, watched, math.ceil((layers or 1) / MEASUREMENTS)))
        run.save_model(model, patch=patch)
        if is_first_process():
            run.metrics.update(method=method, patch=patch, samples=samples, components=model.whitening.rank)
            _report(_folded(model), training, left_out, run)
    return run.metrics


def apply(model: Any, notes: dict[str, Any], files: list[Path], run: Run) -> None:
    from torchml.files.images import list_images, read_image
    from torchml.files.results import write_array

    side, model = notes["patch"], _folded(model)
    paths = [path for file in files for path in ([file] if file.is_file() else list_images(file))]
    for number, path in enumerate(paths):
        picture = read_image(path, grey=True)[0]
        if min(picture.shape) < side:
            raise InputError(f"{path} is smaller than the model's patches of {side} x {side}: leave it out")
        patches = picture.unfold(0, side, side).unfold(1, side, side).flatten(2)
        write_array(run.path(f"sources-{number}-{path.stem}.npy"), [model(patches).numpy()], len(patches))
    run.metrics.update(pictures=len(paths))
    say(f"Wrote the sources of {len(paths):,} pictures, each as (patches down, patches across, components)")


def demo(folder: Path) -> str:
    import numpy as np
    from PIL import Image, ImageDraw

    random = np.random.default_rng(0)
    (folder / "discs").mkdir(exist_ok=True)
    for number in range(4):  # overlapping discs have the statistics of natural scenes
        picture = Image.new("L", (512, 512))
        for centre, radius in zip(random.uniform(0, 512, (3000, 2)), 8 / random.uniform(0.08, 1, 3000), strict=True):
            ImageDraw.Draw(picture).circle(tuple(centre), radius, int(random.integers(256)))
        picture.resize((256, 256)).save(folder / "discs" / f"{number}.png")
    found = command(folder / "discs", Run(folder / "scenes"), patch=10, samples=20_000, layers=150)
    return (
        f"LMICA learned {found['components']} edge detectors from pictures of discs, "
        f"about {found['length_to_width']['median']:.1f} times as long as they are wide."
    )


def _folded(model: Any) -> Any:
    return model.fold() if hasattr(model, "fold") else model


def _read(folder: Path, patch: int) -> list["Tensor"]:
    """The pictures in grey. Where they would not fit in memory together, the middle of each."""
    from torchml.files.images import list_images
    from torchml.vision.stream import batches

    paths = list_images(folder)
    side = max(math.isqrt(MOST_PIXELS // len(paths)), patch)
    pictures = []
    for batch in batches(paths, grey=True, longest=None):
        for (picture,) in (image for image in batch if image is not None):
            top, left = (max(length - side, 0) // 2 for length in picture.shape)
            pictures.append(picture[top : top + side, left : left + side].clone())
    say(f"Read {len(pictures):,} pictures from {folder}")
    return pictures


def _report(model: Any, training: "Data", left_out: "Data", run: Run) -> None:
    import pandas as pd

    from torchml.files.results import write_array
    from torchml.ica.edges import edge_statistics
    from torchml.ica.scenes import CROP, as_images, mean_contrast, some_filters
    from torchml.plots import scenes as plots

    images = as_images(model.unmixing)
    found = edge_statistics(images)
    write_array(run.path("filters.npy"), [images.numpy()], len(images))
    run.save_figure("filters.png", plots.filters(some_filters(model), crop=CROP))
    run.save_figure("edges.png", plots.edges({"Filters": (found, images.shape[-1])}))
    table = pd.DataFrame(found._asdict()).assign(length_to_width=found.length / found.width)
    run.save_csv("edges.csv", table.astype("float32").reset_index(names="component"))
    run.metrics.update(table[["length", "length_to_width"]].agg(["mean", "median"]).to_dict())
    run.metrics.update(contrast=mean_contrast(model, training), left_out_contrast=mean_contrast(model, left_out))
    say(
        "E[log cosh y] is {contrast:.4f} in training and {left_out_contrast:.4f} on other patches".format(**run.metrics)
    )
