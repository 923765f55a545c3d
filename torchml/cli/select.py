"""`torchml select`: which of a table's features tell about its label."""

from collections import Counter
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
from torchml.files.logs import is_format1
from torchml.files.options import DEFAULT, Reading

MOST_CLASSES = 100


class Rule(StrEnum):
    joint = "joint"
    score = "score"
    pca = "pca"


class Target(StrEnum):
    auto = "auto"
    classes = "classes"
    number = "number"


def command(
    file: Annotated[Path, typer.Argument(help="A table with a row for each case.")],
    run: Run,
    label: Annotated[str, typer.Option(help="The column to predict: a name, or a position from 0.")],
    reading: Reading = DEFAULT,
    rule: Annotated[
        Rule, typer.Option(help="Select by what a feature adds to the others, by its own score, or by PCA loadings.")
    ] = Rule.joint,
    keep: Annotated[int | None, typer.Option(help="Keep this many of the best.", min=1)] = None,
    features: Annotated[list[str] | None, typer.Option(help="Keep your own choice.", metavar="A,B")] = None,
    categorical: Annotated[
        list[str] | None, typer.Option(help="Columns whose numbers are codes, not amounts.", metavar="A,B")
    ] = None,
    positive: Annotated[
        str | None, typer.Option(help="The class that sensitivity is of.", show_default="the rarer of two")
    ] = None,
    compare_rows: Annotated[
        int, typer.Option(help="Compare models on at most this many rows; 0 for no comparison.", min=0)
    ] = 2000,
    target: Annotated[Target, typer.Option(help="Whether the label holds classes or a number.")] = Target.auto,
    validation: Validation = None,
) -> dict[str, Any]:
    """Rank and select features, draw them as circle segments, and compare models."""
    with run.start("select"):
        table = torchml.files.read_table(file, reading)
        label = table.column(label)
        frame = torchml.files.read_features(table, label, categorical or [])
        if (checkpoint := run.resumed_checkpoint()) and is_format1(checkpoint):  # it ends as release 0.1.0 began it
            frame, target = frame.select_dtypes("number"), Target.classes
            rule = Rule.score if rule is Rule.joint else rule
        names = list(frame)
        say(table.describe([*names, label]))
        labels = _known_labels(table, label, target)
        frame = frame.loc[labels.index]

        chosen = _chosen(table, features, names) if features else None
        model = torchml.FeatureSelector(rule.value, None if chosen else keep, chosen, target.value)
        left_out = _left_out(validation, DEFAULT.after(reading), frame, labels) if validation else None
        run.fit(model, frame, left_out, labels=labels)
        run.save_model(model, columns=names)
        if is_first_process():
            report = reports.selection_report(
                model, frame, labels, compare_rows=compare_rows, positive=positive, seed=run.seed
            )
            report.tables["reduced.csv"] = _reduced(table, names, model.names)
            run.write(report)
    return run.metrics


def apply(model: Any, notes: dict[str, Any], files: list[Path], run: Run, reading: Reading) -> None:
    if len(files) > 1:
        raise InputError(f"a selection is applied to one table, not {len(files)}")
    table = torchml.files.read_table(files[0], reading)
    names = table.match(notes["columns"])
    positions, words = model.selected.tolist(), model.preparer.words
    selected = [names[position] for position in positions]
    say(table.describe(selected))
    table.typed(selected, [names[position] for position in positions if words[position] is not None])  # a check

    report = reports.Report(f"{len(selected)} of {len(names):,} features kept")
    report.findings = [f"Kept the selected features: {torchml.files.listed(selected)}"]
    report.metrics = {"rows": len(table), "selected": selected}
    report.tables["reduced.csv"] = _reduced(table, names, selected)
    run.write(report)


def _left_out(file: Path, reading: Reading, frame: Any, labels: Any) -> tuple[Any, Any]:
    table = torchml.files.read_table(file, reading)
    say(table.describe(table.match([*frame, labels.name])))
    target = Target.number if labels.dtype.kind == "f" else Target.classes
    known = torchml.files.read_labels(table, labels.name, target.value).dropna()
    if known.nunique() < 2:
        raise InputError(f"{file} needs two or more different values of {labels.name}: give another --validation")
    return torchml.files.read_features_like(table, frame).loc[known.index], known


def _reduced(table: "torchml.files.Table", features: list[str], selected: list[str]) -> Any:
    return table.frame.drop(columns=list(set(features) - set(selected)))


def _chosen(table: "torchml.files.Table", wanted: list[str], features: list[str]) -> list[int]:
    chosen = table.choose(wanted)
    if unfit := [name for name in chosen if name not in features]:
        listed = torchml.files.listed
        raise InputError(f"--features: {listed(unfit)} is not among the features {listed(features)}")
    return [features.index(name) for name in chosen]


def _known_labels(table: "torchml.files.Table", column: str, target: Target) -> Any:
    labels = torchml.files.read_labels(table, column, target.value)
    where = f"{table.path}, column {column!r}"
    if labels.isna().all():
        raise InputError(f"{where} is empty: give --label a column with values")
    if labels.isna().any():
        rows = torchml.files.listed([str(table.rows[position]) for position in labels.index[labels.isna()]])
        say(f"  rows with no {column} are not learned from, and stay in reduced.csv ({labels.isna().sum():,}): {rows}")
        labels = labels.dropna()
    sizes = Counter(labels)
    if len(sizes) == 1:
        raise InputError(f"{where} has one class only, {labels.iloc[0]!r}: give --label a column with two or more")
    if labels.dtype.kind == "f":
        say(f"  {column} is taken as a number to predict. If its values are classes, give --target classes.")
    elif len(sizes) > min(MOST_CLASSES, len(labels) / 2):
        raise InputError(f"{where} has {len(sizes):,} different values: give --label a column of classes or numbers")
    else:
        say("  classes: " + ", ".join(f"{name[:30]} ({size:,})" for name, size in sizes.most_common(12)))
    return labels
