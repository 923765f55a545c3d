"""`torchml images`: group a folder of pictures on a map."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from torchml.cli.run import Run
from torchml.cli.terminal import is_first_process, say
from torchml.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame
    from torch import Tensor

    from torchml.vision.clusterer import ImageClusterer

THUMBNAIL, SHEET_PICTURES, LISTED_PICTURES = 96, 40, 10


def command(
    folder: Annotated[Path, typer.Argument(help="Pictures. Subfolders are taken as classes, for scoring only.")],
    run: Run,
    clusters: Annotated[int | None, typer.Option(help="How many.", min=1, show_default="the clearest, to 30")] = None,
    features: Annotated[str, typer.Option(help="edges, paper, or a timm model such as resnet18.a1_in1k.")] = "edges",
) -> dict[str, Any]:
    """Group a folder of pictures by their outline and texture."""
    from torchml.files.images import list_images
    from torchml.vision.clusterer import ImageClusterer

    with run.start("images"):
        model = ImageClusterer(clusters, features)
        paths = list_images(folder)
        say(f"Found {len(paths):,} pictures in {folder}")
        run.fit(model, paths)
        run.save_model(model)
        if is_first_process():
            table = _assignments(model, model.known, [path.relative_to(folder) for path in paths], run)
            sizes = table["cluster"][table["cluster"] >= 0].value_counts().sort_index().tolist()
            run.metrics.update(features=features, shape=model.som.lattice.shape, clusters=len(sizes), sizes=sizes)
            say(f"{len(sizes)} clusters, of {', '.join(map(str, sizes))} pictures")
            _score(table, model.names, run)
            run.save_csv("assignments.csv", table)
            _draw(model, table, paths, run)
    return run.metrics


def apply(
    model: "ImageClusterer",
    files: list[Path],
    run: Run,
    *,
    similar: Annotated[
        int | None, typer.Option(help="Images: how many known pictures to list for each.", min=1, show_default="5")
    ] = None,
) -> None:
    from torchml.files.images import list_images

    for missing in (file for file in files if not file.exists()):
        raise InputError(f"{missing} does not exist: give pictures, or folders of them")
    paths = [path for file in files for path in (list_images(file) if file.is_dir() else [file])]
    one_folder = len(files) == 1 and files[0].is_dir()
    vectors = model.embed(paths)
    if vectors.isnan().all():
        raise InputError("none of the files can be read as a picture, and this model takes pictures")
    table = _assignments(model, vectors, [path.relative_to(files[0]) for path in paths] if one_folder else paths, run)
    names = [*model.names, ""]  # position -1 is for an unreadable picture
    cosines, known = model.similar(vectors, similar or 5)
    for rank in range(known.shape[1]):
        table[f"similar_{rank + 1}"] = [names[position] for position in known[:, rank].tolist()]
        table[f"similarity_{rank + 1}"] = cosines[:, rank].double().numpy().round(3)
    run.save_csv("assignments.csv", table)
    for row in table[table["cluster"] >= 0].head(LISTED_PICTURES).itertuples():
        say(f"{row.file}: cluster {row.cluster}, most like {row.similar_1} ({row.similarity_1:.2f})")
    say(f"Placed {(table['cluster'] >= 0).sum():,} of {len(table):,} pictures")


def demo(folder: Path) -> str:
    from torchml.vision.drawn import KINDS, draw_leaf

    for kind in KINDS:
        (folder / "leaves" / kind).mkdir(parents=True, exist_ok=True)
        for seed in range(15):
            draw_leaf(kind, seed).save(folder / "leaves" / kind / f"{kind}-{seed:02}.png")
    metrics = command(folder / "leaves", Run(folder / "images"), clusters=len(KINDS))
    return (
        f"A map sorted {metrics['pictures']} drawn leaves into their kinds, {metrics['accuracy']:.0%} of them rightly."
    )


def _assignments(model: "ImageClusterer", vectors: "Tensor", files: list[Path], run: Run) -> "DataFrame":
    import pandas as pd

    from torchml.files.images import printable_path

    units, clusters = model.place(vectors)
    names = pd.Series([printable_path(file) for file in files])
    table = pd.DataFrame({"file": names, "unit": units.numpy(), "cluster": clusters.numpy()})
    unreadable = names[table["cluster"] < 0].tolist()
    run.metrics.update(pictures=len(table), unreadable=unreadable)
    if unreadable:
        say(f"{len(unreadable):,} of the files could not be read; they have cluster -1")
    return table


def _score(table: "DataFrame", names: list[str], run: Run) -> None:
    """A picture's class is its topmost subfolder, as in torchvision's ImageFolder."""
    from torchml.vision.scores import agreement

    classes = [name.partition("/")[0] if "/" in name else "" for name in names]
    scored = table.assign(known=classes).query("cluster >= 0 and known != ''")
    if (n_classes := scored["known"].nunique()) > 1:
        table["class"] = classes
        scores = agreement(scored["known"], scored["cluster"])
        run.metrics.update(classes=n_classes, **scores)
        rates = ", ".join(f"{name.upper()} {value:.3f}" for name, value in scores.items() if name != "accuracy")
        say(f"Against the {n_classes} subfolders: matched accuracy {scores['accuracy']:.3f}, {rates}")


def _draw(model: "ImageClusterer", table: "DataFrame", paths: list[Path], run: Run) -> None:
    import numpy as np
    import torch

    from torchml.plots.images import contact_sheet, mosaic
    from torchml.vision.stream import thumbnails

    table = table.assign(off_unit=model.som.distance(model.known).numpy())[table["cluster"] >= 0]
    typical = table.groupby("unit")["off_unit"].idxmin()
    sheets = {}
    for cluster, members in table.groupby("cluster"):
        vectors = model.known[members.index.tolist()]
        order = members.index[(vectors @ vectors.mean(0)).argsort(descending=True).numpy()]
        # Even steps from the centre to the fringe, so that the sheet shows the misfits too.
        sheets[cluster] = order[np.linspace(0, len(order) - 1, min(len(order), SHEET_PICTURES)).round().astype(int)]
    shown = np.unique(np.concatenate([typical, *sheets.values()]))
    tiles = thumbnails([paths[row] for row in shown], THUMBNAIL)

    units, shape = torch.tensor(typical.index), model.som.lattice.shape
    run.save_figure("mosaic.png", mosaic(tiles[shown.searchsorted(typical)], units, model.unit_clusters, shape))
    for cluster, rows in sheets.items():
        size = (table["cluster"] == cluster).sum()
        title = f"Cluster {cluster}: {len(rows)} of its {size:,} pictures, from the most typical to the least"
        sheet = contact_sheet(tiles[shown.searchsorted(rows)], [paths[row].name for row in rows], title)
        run.save_figure(f"cluster-{cluster:02}.png", sheet)
