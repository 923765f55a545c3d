"""`torchml som`: lay a table's rows out on a map, cluster them, and fill the gaps."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from torchml.cli.run import Run
from torchml.cli.terminal import is_first_process, say
from torchml.errors import InputError
from torchml.files.options import DEFAULT, Reading

if TYPE_CHECKING:
    from torchml.files.rows import Rows
    from torchml.som.som import SOM

MEASURED_ROWS = 20_000  # for the topographic and imputation errors
HIDDEN_SHARE = 0.1


def command(
    file: Annotated[Path, typer.Argument(help="A table or .npy with a row for each case.")],
    run: Run,
    reading: Reading = DEFAULT,
    shape: Annotated[str | None, typer.Option(help="Rows x columns.", metavar="20x20", show_default="by size")] = None,
    clusters: Annotated[int | None, typer.Option(help="How many.", min=1, show_default="the clearest, to 10")] = None,
    label: Annotated[str | None, typer.Option(help="A column of classes to show. It is not learned from.")] = None,
    topology: Annotated[str, typer.Option(help="hexagonal, rectangular, triangular or random.")] = "hexagonal",
    wrap: Annotated[bool, typer.Option("--wrap", help="Join opposite edges.")] = False,
    metric: Annotated[str, typer.Option(help="euclidean or cosine.")] = "euclidean",
    epochs: Annotated[int, typer.Option(help="Passes over the rows.", min=1)] = 20,
    standardize: Annotated[bool, typer.Option(help="Give every column the same weight.")] = True,
) -> dict[str, Any]:
    """Lay the rows of a table out on a map, cluster them, and fill the gaps."""
    from dataclasses import replace

    from torchml.data import Data
    from torchml.files.rows import read_rows
    from torchml.som.som import SOM

    with run.start("som"):
        som = SOM(_sides(shape), topology, epochs, wrap, metric=metric, standardize=standardize)
        rows = read_rows(file, replace(reading, ignore=[*reading.ignore, *filter(None, [label])]), gaps=True)
        say(rows.describe())
        labels = rows.table.texts(label) if label and rows.table else None
        run.fit(som, Data.of(rows.values).named(rows.names), labels=labels)
        if is_first_process():
            unit_clusters = som.clusters(clusters).tolist()
            run.save_model(som, columns=rows.names, clusters=unit_clusters)
            _write_results(som, unit_clusters, rows, run)
            _draw(som, unit_clusters, rows.names, run)
            if run.metrics["gaps"]:
                _measure_imputation(som, rows, run)
    return run.metrics


def apply(model: Any, notes: dict[str, Any], files: list[Path], run: Run, reading: Reading) -> None:
    from torchml.files.rows import read_rows

    if len(files) > 1:
        raise InputError(f"a map takes one table at a time, not {len(files)} files")
    rows = read_rows(files[0], reading, notes["columns"], gaps=True)
    say(rows.describe())
    _write_results(model, notes["clusters"], rows, run)


def demo(folder: Path) -> str:
    import numpy as np
    import pandas as pd

    from torchml.scores import Matching

    random = np.random.default_rng(0)
    kinds = random.integers(4, size=1200)
    centres = np.array([[5, 80, 1030, 3], [28, 25, 1020, 8], [14, 92, 995, 40], [-8, 55, 1005, 25]])
    days = pd.DataFrame(centres[kinds] + random.normal(size=(1200, 4)) * [3, 4, 4, 3]).round(1)
    days.columns = ["temperature", "humidity", "pressure", "wind"]
    days.mask(random.random(days.shape) < 0.03).to_csv(folder / "weather.csv", index=False)
    found = command(folder / "weather.csv", Run(folder / "som"))
    accuracy = Matching.of(kinds, pd.read_csv(folder / "som" / "assignments.csv")["cluster"]).accuracy
    return (
        f"A SOM found {found['clusters']} kinds of day in made-up weather, placed {accuracy:.0%} of the days in "
        f"the right one, and filled {found['gaps']} gaps."
    )


def _sides(shape: str | None) -> Any:
    if shape is not None and not re.fullmatch(r"\s*\d+\s*([xX\u00d7,]\s*\d+\s*)?", shape):
        raise InputError(f"--shape takes rows x columns, such as 20x30, not {shape!r}")
    return shape and [int(side) for side in re.findall(r"\d+", shape)]


def _write_results(som: "SOM", unit_clusters: list[int], rows: "Rows", run: Run) -> None:
    import torch

    from torchml.files.recordings import Recording
    from torchml.plots import maps

    data, lattice = som.read(rows.values), som.lattice
    # Unit -1, of a row without values, reads the last entry.
    places = torch.cat([torch.column_stack([lattice.cells, torch.tensor(unit_clusters)]), torch.full((1, 3), -1)])
    hits, totals = torch.zeros(len(places), dtype=torch.long), torch.zeros(2, dtype=torch.float64)

    def assignments() -> Iterator[dict[str, Any]]:
        for block in data.slices(at_least=16_384):
            x = data[block]
            units, distance = som.locate(x)
            hits.index_put_((units,), torch.tensor(1), accumulate=True)
            totals.add_(torch.stack([distance.nansum(), x.isnan().sum() if data.gaps else torch.tensor(0)]))
            row, column, cluster = places[units].T
            results = {"unit": units, "map_row": row, "map_column": column, "cluster": cluster}
            results["distance"] = distance.float()
            yield results | ({"unit_class": som.classify(x)} if som.classes else {})

    run.save_csv("assignments.csv", rows.beside(assignments()))
    run.save_figure("hits.png", maps.hits(lattice, hits[:-1]))
    sizes = torch.tensor(unit_clusters).bincount(hits[:-1]).long().tolist()
    run.metrics.update(
        rows=len(data),
        shape=lattice.shape,
        clusters=len(sizes),
        cluster_sizes=sizes,
        quantization_error=(totals[0] / hits[:-1].sum()).item(),
        topographic_error=som.topographic_error(data[data.draw(MEASURED_ROWS)]),
        gaps=int(totals[1]),
        empty_rows=int(hits[-1]),
    )
    say("A map of {shape[0]} x {shape[1]} with {clusters} clusters of {cluster_sizes} rows".format(**run.metrics))
    say("Quantisation error {quantization_error:.3g}, topographic error {topographic_error:.1%}".format(**run.metrics))
    if hits[-1]:
        say(f"{hits[-1]:,} rows have nothing to measure, and get unit -1")
    if data.gaps:
        name = "imputed.csv" if rows.table else "imputed.npy"
        Recording(**vars(rows)).write(run.path(name), (som.impute(x).numpy() for x in data.blocks()))
        say(f"Filled the gaps in {name}")


def _draw(som: "SOM", unit_clusters: list[int], names: list[str], run: Run) -> None:
    import pandas as pd
    import torch

    from torchml.plots import maps

    lattice, numbers = som.lattice, [f"cluster {number}" for number in range(max(unit_clusters) + 1)]
    run.save_figure("u_matrix.png", maps.u_matrix(lattice, som.u_matrix()))
    run.save_figure("planes.png", maps.planes(lattice, som.weights, names))
    run.save_figure("clusters.png", maps.classes(lattice, torch.tensor(unit_clusters), numbers, "Clusters"))
    if som.classes:
        run.save_figure("classes.png", maps.classes(lattice, som.unit_classes, som.classes))
    row, column = lattice.cells.T.numpy()
    units = pd.DataFrame({"map_row": row, "map_column": column, "cluster": unit_clusters}).reset_index(names="unit")
    run.save_csv("units.csv", pd.concat([units, pd.DataFrame(som.weights.float().numpy(), columns=names)], axis=1))


def _measure_imputation(som: "SOM", rows: "Rows", run: Run) -> None:
    """Hide known cells from a second map, and see how well it brings them back."""

    import torch

    data = som.read(rows.values).seeded(run.seed)
    x = data[data.draw(MEASURED_ROWS)]
    x = x[:, ~x.isnan().all(0)]
    hidden = torch.rand(x.shape, generator=data.generator(1)) < HIDDEN_SHARE
    hidden &= (x == x) & ((x == x) & ~hidden).any(0)
    rest = x.masked_fill(hidden, torch.nan)
    second = som.unfitted()
    second.fit_to(second.read(rest).seeded(run.seed))  # here alone, whatever processes the run has
    mean = x.nanmean(0)
    spread = (x - mean).square().nanmean(0).sqrt()
    errors = [((guess - x) / spread)[hidden] for guess in (second.impute(rest), mean)]
    by_map, by_mean = (error.square().nanmean().sqrt().item() for error in errors)
    if by_map == by_map:
        run.metrics.update(imputation_rmse=by_map, column_mean_rmse=by_mean)
        say(f"On hidden cells it is off by {by_map:.2f} standard deviations; the column means by {by_mean:.2f}")
