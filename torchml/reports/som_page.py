"""The parts of report.html that describe the clusters and let a reader explore the map."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import to_hex

from torchml.plots.cells import borders, outlines
from torchml.plots.maps import GREY, MOST_NAMES, SHADES, colour_limits, word_colours
from torchml.reports.page import Section, written
from torchml.reports.som_clusters import Clusters
from torchml.reports.som_rows import Placed
from torchml.tables.wording import amount, counted, percent, ticks

MOST_COLUMNS, MOST_RATES = 60, 6  # planes of the table's columns, and of the label's classes
MOST_VALUES = 200_000  # over all planes: a very large map has fewer planes
ROWS_A_UNIT = 5
EXAMPLE_CELLS = 80_000  # in all the example rows, which keeps them to about 1 MB
EXAMPLE_COLUMNS, EXAMPLE_CHARACTERS = 25, 40
TICKS = 5

Plane = dict[str, Any]


def clusters_section(clusters: Clusters) -> Section:
    colours = _cluster_colours(clusters)
    cards = [
        {
            "number": number,
            "name": clusters.names[number],
            "colour": colours.get(number, GREY),
            "size": f"{counted(clusters.sizes[number], 'row')}, {percent(clusters.shares[number])} of the table",
            "share": float(clusters.shares[number]),
            "traits": profile.traits,
            "outcome": clusters.outcome(number),
        }
        for number, profile in enumerate(clusters.profiles)
    ]
    return Section("The clusters", "som_clusters.html", {"cards": cards})


def map_section(placed: Placed, clusters: Clusters) -> Section:
    cells = outlines(placed.model.som.lattice)
    names = [f"{number}: {name}" for number, name in enumerate(clusters.names)]
    hits = placed.hits.astype(float)
    planes = [
        _words("Cluster", placed.unit_clusters, names),
        _numbers("Number of rows", hits, hits, [f"{count:,}" for count in placed.hits]),
        *_label_planes(clusters, len(cells)),
        *_column_planes(placed),
    ]
    corners = np.concatenate(cells)
    columns, examples = _examples(placed)
    data = {
        "box": np.concatenate([corners.min(0), np.ptp(corners, axis=0)]).round(2).tolist(),
        "cells": [" ".join(f"{x:.2f},{y:.2f}" for x, y in cell.tolist()) for cell in cells],
        "borders": "".join(f"M{a} {b}L{c} {d}" for (a, b), (c, d) in borders(cells, placed.unit_clusters.tolist())),
        "numbers": _cluster_numbers(placed),
        "width": placed.model.som.lattice.shape[1],
        "hits": placed.hits.tolist(),
        "planes": planes,
        "ramp": [to_hex(colour) for colour in colormaps["viridis"](np.linspace(0, 1, SHADES))],
        "columns": columns,
        "examples": examples,
    }
    return Section("Explore the map", "som_map.html", data)


def _cluster_colours(clusters: Clusters) -> dict[int, str]:
    return word_colours(clusters.placed.unit_clusters.tolist(), MOST_NAMES)


def _cluster_numbers(placed: Placed) -> list[list[float]]:
    """Each cluster's number, and the place of the unit that is most in its midst."""
    positions, found = placed.model.som.lattice.positions.numpy(), []
    for cluster in np.unique(placed.unit_clusters).tolist():
        own = positions[placed.unit_clusters == cluster]
        middle = own[np.abs(own - np.median(own, axis=0)).sum(1).argmin()]
        found.append([cluster, *middle.round(2).tolist()])
    return found


def _label_planes(clusters: Clusters, n_units: int) -> list[Plane]:
    planes = []
    for name, column in clusters.by("unit", n_units).iloc[:, :MOST_RATES].items():
        values = column.to_numpy(float)
        if clusters.is_amount:
            planes.append(_numbers(f"Mean {clusters.label_name}", values, values))
        else:
            texts = ["" if np.isnan(value) else percent(value) for value in values]
            plane = _numbers(f"Rows whose {clusters.label_name} is {name}", 100 * values, values, texts)
            planes.append(plane | {"ticks": [f"{tick}%" for tick in plane["ticks"]]})
    return planes


def _column_planes(placed: Placed) -> list[Plane]:
    model = placed.model
    units, shades = model.weights.cpu().double().numpy(), model.shades.cpu().double().numpy()
    n_columns = min(MOST_COLUMNS, max(MOST_VALUES // len(units), 1))
    planes = []
    for column, (name, words) in enumerate(zip(model.preparer.names[:n_columns], model.preparer.words, strict=False)):
        if words is None:
            planes.append(_numbers(name, units[:, column], shades[:, column]))
        elif words:
            planes.append(_words(name, units[:, column].astype(int), words))
    return planes


def _words(name: str, codes: np.ndarray, words: list[str]) -> Plane:
    colours = word_colours(codes.tolist(), MOST_NAMES)
    palette = [colours.get(code, GREY) for code in range(len(words))]
    return {"name": name, "codes": codes.tolist(), "words": words, "palette": palette, "key": list(colours)}


def _numbers(name: str, values: np.ndarray, shades: np.ndarray, texts: list[str] | None = None) -> Plane:
    """`shades` rise with the values and give the colours. A unit without a value has code -1."""
    known = np.isfinite(values)
    low, high = colour_limits(shades)
    places = ((shades - low) / ((high - low) or 1)).clip(0, 1)
    codes = np.where(known, np.round(places * (SHADES - 1)), -1).astype(int)
    marked = np.interp(np.linspace(low, high, TICKS), np.sort(shades[known]), np.sort(values[known]))
    texts = texts or [amount(value, 4) if np.isfinite(value) else "" for value in values.tolist()]
    return {"name": name, "codes": codes.tolist(), "texts": texts, "ticks": ticks(marked)}


def _examples(placed: Placed) -> tuple[list[str], dict[int, list[list[str]]]]:
    """The names of the columns, and the first few rows of each unit."""
    rows = placed.sample.numpy()
    units = pd.Series(placed.records["unit"][rows])
    n_columns = min(placed.data.n_features if placed.cells is None else placed.cells.shape[1], EXAMPLE_COLUMNS)
    n_each = min(EXAMPLE_CELLS // (n_columns * max(units.nunique(), 1)), ROWS_A_UNIT)
    kept = ((units >= 0) & (units.groupby(units).cumcount() < n_each)).to_numpy(copy=True)
    if placed.cells is None:
        values = placed.data[placed.sample[kept]][:, :n_columns].cpu().numpy()
        table = pd.DataFrame(values, rows[kept], placed.model.preparer.names[:n_columns]).reset_index(names="row")
    else:
        table = placed.cells.iloc[rows[kept], :n_columns]
    examples: dict[int, list[list[str]]] = {}
    for unit, row in zip(units[kept].tolist(), table.itertuples(index=False, name=None), strict=True):
        examples.setdefault(unit, []).append([written(cell)[:EXAMPLE_CHARACTERS] for cell in row])
    return [str(name) for name in table.columns], examples
