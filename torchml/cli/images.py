"""`torchml images`: group a folder of pictures on a map."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import torchml.files
from torchml import reports
from torchml.cli.options import Validation
from torchml.cli.run import Run
from torchml.cli.terminal import is_first_process, say
from torchml.errors import InputError

SIMILAR = 5


class Sort(StrEnum):
    copy = "copy"
    link = "link"


def command(
    folder: Annotated[Path, typer.Argument(help="Pictures. Subfolders are taken as classes, for scoring only.")],
    run: Run,
    clusters: Annotated[int | None, typer.Option(help="How many.", min=1, show_default="the clearest, to 30")] = None,
    features: Annotated[str, typer.Option(help="edges, paper, or a timm model such as resnet18.a1_in1k.")] = "edges",
    sort: Annotated[Sort | None, typer.Option(help="Copy or link the files into a folder for each cluster.")] = None,
    validation: Validation = None,
) -> dict[str, Any]:
    """Group a folder of pictures by their outline and texture, or by a pretrained network."""
    with run.start("images"):
        model = torchml.ImageClusterer(clusters, features)
        paths = torchml.files.list_images(folder)
        say(f"Found {len(paths):,} pictures in {folder}")
        run.fit(model, paths, torchml.files.list_images(validation) if validation else None)
        run.save_model(model)
        if is_first_process():
            _write(reports.images_report(model, paths, folder), paths, sort, run)
            if clusters is None:
                say("For another number of clusters, give --clusters")
            if features == "edges":
                say("For photographs of whole scenes, try --features resnet18.a1_in1k")
    return run.metrics


def apply(
    model: "torchml.ImageClusterer",
    files: list[Path],
    run: Run,
    *,
    similar: Annotated[
        int | None,
        typer.Option(help="Images: how many known pictures to list for each.", min=1, show_default=str(SIMILAR)),
    ] = None,
    sort: Annotated[Sort | None, typer.Option(help="Images: put the files into a folder for each cluster.")] = None,
) -> None:
    if missing := [file for file in files if not file.exists()]:
        raise InputError(f"{missing[0]} does not exist: give pictures, or folders of them")
    paths = [path for file in files for path in (torchml.files.list_images(file) if file.is_dir() else [file])]
    folder = files[0] if len(files) == 1 and files[0].is_dir() else None
    _write(reports.similar_report(model, paths, folder, similar or SIMILAR), paths, sort, run)


def _write(report: "reports.Report", paths: list[Path], sort: Sort | None, run: Run) -> None:
    if sort:
        reports.sorted_folders(report, paths, link=sort == Sort.link)
    run.write(report)
