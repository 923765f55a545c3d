"""Clusters of pictures, and the known pictures that are most like new ones."""

import os
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchml import files
from torchml.errors import InputError
from torchml.files.journal import ORIGINALS
from torchml.plots.images import contact_sheet, mosaic
from torchml.reports.report import Report
from torchml.vision.clusterer import ImageClusterer
from torchml.vision.scores import agreement
from torchml.vision.stream import thumbnails

THUMBNAIL = 96  # pixels
SHEET_PICTURES, LISTED_PICTURES = 40, 10
ASSIGNMENTS, SORTED = "assignments.csv", "clusters"
CAPTIONS = {
    "mosaic.png": "The map: similar pictures lie near each other. Black lines part the numbered clusters.",
    ASSIGNMENTS: "Each picture's cluster, and its unit on the map. Cluster -1 is for one that could not be placed.",
}


def images_report(model: ImageClusterer, pictures: Any, folder: Path | None = None) -> Report:
    """The clusters of the `pictures` that the model was fitted on. Files are named by their paths in `folder`."""
    pictures = model.read(pictures)[:]
    if len(pictures) != len(model.known):
        raise InputError(f"the model was fitted on {len(model.known)} pictures, not {len(pictures)}: give those")
    names = model.names if folder is None else _names(pictures, folder)
    report, table = _assigned("Clusters of pictures", names, *model.place(model.known))
    placed = table[table["cluster"] >= 0]
    sizes = placed["cluster"].value_counts().sort_index().tolist()
    report.metrics.update(features=model.features, shape=model.som.lattice.shape, clusters=len(sizes), sizes=sizes)
    listed = ", ".join(map(str, sizes))
    report.findings.append(f"The {len(placed):,} pictures fall into {len(sizes)} clusters, of sizes {listed}")
    _add_scores(report, table, model.names)
    _add_figures(report, model, placed, pictures)
    return report


def similar_report(model: ImageClusterer, pictures: Any, folder: Path | None = None, k: int = 5) -> Report:
    """The clusters of new pictures, and the `k` known ones that are most like each."""
    pictures = model.read(pictures)[:]
    found = model.assign(pictures)
    if (found.unit < 0).all():
        raise InputError("none of the files can be read as a picture, and this model takes pictures")
    report, table = _assigned("Clusters of new pictures", _names(pictures, folder), found.unit, found.cluster)
    known_names = np.array([*model.names, ""], object)  # position -1 is for an unreadable picture
    cosines, known = (values.cpu().numpy() for values in model.similar(found.vector, k))
    table["novelty"] = found.novelty.cpu().double().numpy().round(3)
    for rank in range(known.shape[1]):
        table[f"similar_{rank + 1}"] = known_names[known[:, rank]]
        table[f"similarity_{rank + 1}"] = cosines[:, rank].astype(float).round(3)

    readable = table[table["unit"] >= 0]
    unlike = readable["file"][readable["cluster"] < 0].tolist()
    report.metrics.update(unlike=unlike)
    others = f"; cluster -1 has {len(unlike):,} unlike all known ones" if unlike else ""
    report.findings.append(f"Placed {len(readable) - len(unlike):,} of {len(table):,} pictures{others}")
    for row in readable.head(LISTED_PICTURES).itertuples():
        place = f"cluster {row.cluster}, most like {row.similar_1} ({row.similarity_1:.2f})"
        report.findings.append(f" {row.file}: {'unlike all known pictures' if row.file in unlike else place}")
    return report


def sorted_folders(report: Report, paths: Sequence[Path], link: bool = False) -> None:
    """Have a report of the pictures at `paths` copy or link each into clusters/NN, or clusters/unassigned."""
    table: Any = report.tables[ASSIGNMENTS]
    taken: set[str] = set()
    copies = report.metrics[ORIGINALS] = []
    for path, cluster in zip(paths, table["cluster"].tolist(), strict=True):
        if not path.is_file():  # a link to nothing
            continue
        subfolder = f"{cluster:02}" if cluster >= 0 else "unassigned"
        own = Path(files.printable_path(Path(path.name)).replace("\\", "_"))
        name, number = f"{SORTED}/{subfolder}/{own}", 1
        while name.casefold() in taken:  # pictures from different folders often share a name
            number += 1
            name = f"{SORTED}/{subfolder}/{own.stem}-{number}{own.suffix}"
        taken.add(name.casefold())
        report.outputs[name] = partial(_put, path, link)
        copies.append((name, str(path.resolve())))
    report.findings.append(f"The pictures are {'linked' if link else 'copied'} into {SORTED}/, by cluster")


def _put(original: Path, link: bool, place: Path) -> None:
    if os.path.lexists(place):  # a copy onto an earlier link would go into the picture that it leads to
        raise InputError(f"{place} exists, and no picture is ever replaced: sort into another folder")
    if link:
        place.symlink_to(original.resolve())
    else:
        shutil.copy2(original, place)


def _names(pictures: list[Any], folder: Path | None) -> list[str]:
    if not all(isinstance(picture, Path) for picture in pictures):
        return [str(position) for position in range(len(pictures))]
    return [files.printable_path(path.relative_to(folder) if folder else path) for path in pictures]


def _assigned(title: str, names: list[str], units: Tensor, clusters: Tensor) -> tuple[Report, pd.DataFrame]:
    table = pd.DataFrame({"file": names, "unit": units.cpu().numpy(), "cluster": clusters.cpu().numpy()})
    unreadable = table["file"][table["unit"] < 0].tolist()
    report = Report(title, tables={ASSIGNMENTS: table}, captions=dict(CAPTIONS))
    report.metrics.update(pictures=len(table), unreadable=unreadable)
    if unreadable:
        report.findings.append(f"{len(unreadable):,} of the files could not be read; they have cluster -1")
    return report, table


def _add_scores(report: Report, table: pd.DataFrame, names: list[str]) -> None:
    """A picture's class is its topmost subfolder, as in torchvision's ImageFolder."""
    classes = pd.Series([name.partition("/")[0] if "/" in name else "" for name in names])
    scored = (table["cluster"] >= 0) & (classes != "")
    n_classes = classes[scored].nunique()
    if n_classes < 2:
        return
    table["class"] = classes
    scores = agreement(classes[scored], table["cluster"][scored])
    report.metrics.update(classes=n_classes, **scores)
    report.findings.append(
        f"With the {n_classes} subfolders as classes, {scores['accuracy']:.1%} of the pictures are in the cluster "
        f"that matches theirs. The normalised mutual information is {scores['nmi']:.2f}, where 1 is full agreement."
    )


def _add_figures(report: Report, model: ImageClusterer, placed: pd.DataFrame, pictures: list[Any]) -> None:
    known = model.known.cpu()
    off_unit = pd.Series(model.som.distance(known).numpy())[placed.index]
    typical = off_unit.groupby(placed["unit"]).idxmin()
    members = placed.groupby("cluster").groups
    sheets = {cluster: _from_centre_to_fringe(rows.to_numpy(), known) for cluster, rows in members.items()}
    shown = np.unique(np.concatenate([typical, *sheets.values()]))
    tiles = thumbnails([pictures[row] for row in shown], THUMBNAIL)

    units, shape = torch.tensor(typical.index), model.som.lattice.shape
    report.figures["mosaic.png"] = mosaic(tiles[shown.searchsorted(typical)], units, model.unit_clusters.cpu(), shape)
    for cluster, rows in sheets.items():
        name = f"cluster-{cluster:02}.png"
        title = f"Cluster {cluster}: {len(rows)} of its {len(members[cluster]):,} pictures"
        report.figures[name] = contact_sheet(tiles[shown.searchsorted(rows)], placed["file"][rows].tolist(), title)
        report.captions[name] = "From the most typical picture to the least."


def _from_centre_to_fringe(rows: np.ndarray, known: Tensor) -> np.ndarray:
    """Some of a cluster's `rows` in even steps, so that its sheet shows the misfits too."""
    vectors = known[rows.tolist()]
    ranked = rows[(vectors @ vectors.mean(0)).argsort(descending=True).numpy()]
    steps = np.linspace(0, len(rows) - 1, min(len(rows), SHEET_PICTURES))
    return ranked[steps.round().astype(int)]
