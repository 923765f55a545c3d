"""`torchml som`: lay a table's rows out on a map, cluster them, find the unusual ones, and fill the gaps."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

import torchml.files
from torchml import reports
from torchml.cli.options import Validation
from torchml.cli.run import Run
from torchml.cli.terminal import is_first_process, say
from torchml.errors import InputError
from torchml.files.logs import has_setting
from torchml.files.options import DEFAULT, Reading

WEIGHT_ENTRY = re.compile(r"([^=]*=[^,]*|[^=]+),?")  # up to the comma after a number: a name may have commas too


def command(
    file: Annotated[Path, typer.Argument(help="A table or .npy with a row for each case.")],
    run: Run,
    reading: Reading = DEFAULT,
    shape: Annotated[str | None, typer.Option(help="Rows x columns.", metavar="20x20", show_default="by size")] = None,
    clusters: Annotated[int | None, typer.Option(help="How many.", min=1, show_default="chosen, up to 10")] = None,
    label: Annotated[
        str | None, typer.Option(help="A column to compare the clusters with. It is not learned from.")
    ] = None,
    weight: Annotated[
        list[str] | None, typer.Option(help="Let a column count as this many columns.", metavar="NAME=2")
    ] = None,
    categorical: Annotated[
        list[str] | None, typer.Option(help="Columns whose numbers are codes, not amounts.", metavar="A,B")
    ] = None,
    topology: Annotated[str, typer.Option(help="hexagonal, rectangular, triangular or random.")] = "hexagonal",
    wrap: Annotated[bool, typer.Option("--wrap", help="Join opposite edges.")] = False,
    metric: Annotated[str, typer.Option(help="euclidean or cosine.")] = "euclidean",
    epochs: Annotated[int, typer.Option(help="Passes over the rows.", min=1)] = 20,
    standardize: Annotated[bool, typer.Option(help="Give every column the same weight.")] = True,
    robust: Annotated[bool, typer.Option(help="Take logarithms of skewed amounts, and draw outliers in.")] = True,
    validation: Validation = None,
) -> dict[str, Any]:
    """Find clusters and unusual rows in a table, explain them, and fill the gaps."""
    with run.start("som"):
        sides = _sides(shape)
        checkpoint = run.resumed_checkpoint()
        # A run that release 0.1.0 began is a bare SOM of the numbers, and ends as one.
        is_bare = checkpoint is not None and has_setting(checkpoint, "SOM.epochs") and not (weight or categorical)
        table, data, labels = _read(file, reading, label, categorical or [], numbers_only=is_bare)
        classes = labels.fillna("").tolist() if labels is not None and labels.dtype.kind != "f" else None
        left_out = _left_out(validation, DEFAULT.after(reading), data) if validation else None
        if is_bare:
            som = torchml.SOM(sides, topology, epochs, wrap, metric=metric, standardize=standardize)
            model = _finish_bare(run.fit(som, data, left_out, labels=classes), clusters, run)
        else:
            weights = _weights(weight or [], table, data)
            model = torchml.TableMap(sides, clusters, weights, standardize, robust, topology, epochs, metric, wrap=wrap)
            run.fit(model, data, left_out, labels=classes)
            run.save_model(model, columns=model.preparer.names)
        if is_first_process():
            cells = None if table is None else table.frame
            report = reports.som_report(model, data, labels, cells=cells, seed=run.seed)
            if clusters is None:
                report.findings.append("For more or fewer clusters, give their number with --clusters.")
            run.write(report)
    return run.metrics


def apply(model: Any, notes: dict[str, Any], files: list[Path], run: Run, reading: Reading) -> None:
    if len(files) > 1:
        raise InputError(f"a map takes one table at a time, not {len(files)} files")
    if isinstance(model, torchml.SOM):  # as format 1 saved it
        model = torchml.TableMap.around(model, notes["columns"], notes["clusters"])
    if _is_array(files[0]):
        if model.preparer.categories:
            raise InputError(f"the model was trained on categories, which {files[0]} cannot hold: give a table")
        rows = torchml.files.read_rows(files[0], reading, notes["columns"], gaps=True)
        say(rows.describe())
        run.write(reports.som_report(model, rows.values, trained_on_it=False))
        return
    table = torchml.files.read_table(files[0], reading)
    names = table.match(notes["columns"])
    say(table.describe(names))
    categories = [name for name, words in zip(names, model.preparer.words, strict=True) if words is not None]
    data = table.typed(names, categories)
    model.rename_columns(names)  # as this file spells them
    run.write(reports.som_report(model, data, cells=table.frame, trained_on_it=False))


def _finish_bare(som: "torchml.SOM", n_clusters: int | None, run: Run) -> "torchml.TableMap":
    columns = som.columns or [f"column_{position}" for position in range(som.n_features)]
    clusters = torchml.TableMap.choose_clusters(som, n_clusters).tolist()
    run.save_model(som, columns=columns, clusters=clusters)
    return torchml.TableMap.around(som, columns, clusters)


def _is_array(file: Path) -> bool:
    return file.suffix.lower() == ".npy"


def _read(
    file: Path, reading: Reading, label: str | None, categorical: list[str], numbers_only: bool
) -> tuple["torchml.files.Table | None", Any, Any]:
    """The table, unless the file is an array that stays on disk; the rows to learn from; and the labels."""
    if _is_array(file):
        if label or categorical:
            raise InputError(f"{file} has no named columns: --label and --categorical are for tables")
        rows = torchml.files.read_rows(file, reading, gaps=True)
        say(rows.describe())
        return None, rows.values, None
    table = torchml.files.read_table(file, reading)
    data = torchml.files.read_features(table, label, categorical)
    is_remark = (data.dtypes != "float64") & (data.nunique() < 2)  # one word for every row tells none apart
    data = data if is_remark.all() else data.loc[:, ~is_remark]
    data = data.select_dtypes("number") if numbers_only else data
    say(table.describe(list(data)))
    return table, data, torchml.files.read_labels(table, label) if label else None


def _left_out(file: Path, reading: Reading, data: Any) -> Any:
    if hasattr(data, "columns"):
        return torchml.files.read_features_like(torchml.files.read_table(file, reading), data)
    columns = [f"column_{position}" for position in range(data.shape[1])]
    return torchml.files.read_rows(file, reading, columns, gaps=True).values


def _sides(shape: str | None) -> Any:
    if shape is None:
        return None
    if not re.fullmatch(r"\s*\d+\s*([xX\u00d7,]\s*\d+\s*)?", shape):
        raise InputError(f"--shape takes rows x columns, such as 20x30, not {shape!r}")
    return [int(side) for side in re.findall(r"\d+", shape)]


def _weights(options: list[str], table: "torchml.files.Table | None", data: Any) -> dict[str, float]:
    """From NAME=NUMBER, given several times or with commas between."""
    weights = {}
    for option in options:
        for entry in WEIGHT_ENTRY.findall(option):
            name, _, number = entry.rpartition("=")
            if not name or not re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*", number):
                raise InputError(f"--weight takes a column and a number, such as income=2, not {entry!r}")
            name = table.column(name.strip()) if table else name.strip().removeprefix("column_")
            if table and name not in data:
                raise InputError(f"--weight: the map does not learn from {name!r}: add it with --use")
            if float(number) == 0:
                raise InputError(f"--weight must be above 0: to leave {name!r} out, give --ignore")
            weights[name] = float(number)
    return weights
