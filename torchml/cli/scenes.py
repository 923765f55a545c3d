"""`torchml scenes`: learn edge detectors from patches of pictures."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

import torchml.files
from torchml import reports, scenes
from torchml.cli.run import Run
from torchml.cli.solvers import Method, solver
from torchml.cli.terminal import is_first_process, say
from torchml.errors import InputError
from torchml.limits import require_memory

LAYERS = 1000  # as in the LMICA paper
LEFT_OUT = 20_000  # patches that are measured at the end
WATCHED = 2048  # patches that are measured during training
MEASUREMENTS = 50  # of LMICA's contrast, in a run
BYTES_PER_PIXEL = 4.4  # a float32 in the working copy, and a tenth to spare


def command(
    folder: Annotated[Path, typer.Argument(help="Pictures of natural scenes.")],
    run: Run,
    patch: Annotated[int, typer.Option(help="The side of a patch, in pixels.", min=2)] = 64,
    samples: Annotated[int, typer.Option(help="How many patches to train on.", min=1)] = 100_000,
    layers: Annotated[int | None, typer.Option(help="Of lmica.", min=1, show_default=str(LAYERS))] = None,
    method: Annotated[Method, typer.Option(help="The solver.")] = Method.lmica,
    components: Annotated[int | None, typer.Option(help="How many.", min=1, show_default="the rank")] = None,
    max_iter: Annotated[int | None, typer.Option(help="Of the other solvers.", min=1)] = None,
) -> dict[str, Any]:
    """Learn edge detectors from square patches of pictures."""
    with run.start("scenes"):
        if samples <= patch**2:
            raise InputError(f"patches of {patch} x {patch} need more than {patch**2:,} samples: raise --samples")
        n_bytes = BYTES_PER_PIXEL * patch**2 * samples
        require_memory(n_bytes, f"training on {samples:,} patches", "lower --samples or --patch")
        if method == Method.lmica:
            layers = layers or LAYERS
        model = solver(method, n_components=components, n_layers=layers, max_iter=max_iter)

        pictures = torchml.files.read_scenes(folder, patch)
        say(f"Read {len(pictures):,} pictures from {folder}")
        training = scenes.sample_patches(pictures, patch, samples, seed=2 * run.seed)
        left_out = scenes.sample_patches(pictures, patch, LEFT_OUT, seed=2 * run.seed + 1)

        watched = {"left out": scenes.representative(left_out, WATCHED)}
        if method != Method.lmica:  # which logs its own contrast on the training patches
            watched["training sample"] = scenes.representative(training, WATCHED)
        every = math.ceil(layers / MEASUREMENTS) if layers else 1
        run.fit(model, training, watcher=scenes.SceneWatcher(model, watched, every))
        run.save_model(model, patch=patch)
        run.metrics.update(method=method, patch=patch, samples=samples)
        if is_first_process():
            run.write(reports.scenes_report(model, training, left_out))
    return run.metrics


def apply(model: Any, notes: dict[str, Any], files: list[Path], run: Run) -> None:
    side = notes["patch"]
    if isinstance(model, torchml.LMICA):
        model = model.fold()
    paths = [path for file in files for path in ([file] if file.is_file() else torchml.files.list_images(file))]
    for number, path in enumerate(paths):
        (picture,) = torchml.files.read_image(path, grey=True)
        if min(picture.shape) < side:
            raise InputError(f"{path} is smaller than the model's patches of {side} x {side}: leave it out")
        sources = model(scenes.patch_grid(picture, side).to(model.device)).cpu()
        torchml.files.write_array(run.path(f"sources-{number}-{path.stem}.npy"), [sources.numpy()], len(sources))
    run.metrics.update(pictures=len(paths))
    say(f"Wrote the sources of {len(paths):,} pictures, each as (patches down, patches across, components)")
