"""`torchml select`: which of a table's features tell its classes apart."""

from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import torchml
from torchml.cli.run import Run
from torchml.cli.terminal import say
from torchml.errors import InputError
from torchml.files.options import DEFAULT, Reading

if TYPE_CHECKING:
    from torchml.files.table import Table

MOST_CLASSES = 100


class Rule(StrEnum):
    score = "score"
    pca = "pca"


def command(
    file: Annotated[Path, typer.Argument(help="A table with a row for each case.")],
    run: Run,
    label: Annotated[str, typer.Option(help="The column of classes: a name, or a position from 0.")],
    reading: Reading = DEFAULT,
    rule: Annotated[Rule, typer.Option(help="Select by mutual information, or PCA loadings.")] = Rule.score,
    keep: Annotated[int | None, typer.Option(help="Keep this many of the best.", min=1)] = None,
    features: Annotated[list[str] | None, typer.Option(help="Keep your own choice.", metavar="A,B")] = None,
    positive: Annotated[
        str | None, typer.Option(help="The class that sensitivity is of.", show_default="the rarer of two")
    ] = None,
    compare_rows: Annotated[
        int, typer.Option(help="Compare classifiers on at most this many rows; 0 for no comparison.", min=0)
    ] = 2000,
) -> dict[str, Any]:
    """Rank and select features, draw them as circle segments, and compare classifiers."""
    import pandas as pd

    from torchml.files.table import listed, read_table
    from torchml.plots.selection import circle_segments

    with run.start("select"):
        table = read_table(file, reading)
        label = table.column(label)
        names = [name for name in table.numeric if name != label]
        say(table.describe([*names, label]))
        labels, x = _labels(table, label), table.numbers(names, gaps=True)
        selectors = {str(each): torchml.FeatureSelector(each.value, keep) for each in Rule}
        if features:
            chosen = table.choose(features)
            if unfit := [name for name in chosen if name not in names]:
                raise InputError(f"--features: {listed(unfit)} is not among the features {listed(names)}")
            selectors["own"] = torchml.FeatureSelector(rule.value, chosen=[names.index(name) for name in chosen])

        model = torchml.FeatureSelector(**selectors["own" if features else rule].arguments)
        run.fit(model, pd.DataFrame(x, columns=names), labels=labels)
        selected = [names[position] for position in model.selected]
        ranking = pd.DataFrame({"feature": names, "score": model.scores.float().numpy()})
        ranking = ranking.assign(selected=ranking["feature"].isin(selected))
        run.save_model(model, columns=names)
        run.save_csv("ranking.csv", ranking.sort_values("score", ascending=False, kind="stable"))
        run.save_csv("reduced.csv", table.frame.drop(columns=list(set(names) - set(selected))))
        picture = circle_segments(x, labels, model.scores, model.selected, names)
        run.save_figure("circle_segments.png", picture)
        run.metrics.update(rows=len(table), classes=Counter(labels), selected=selected)
        say(f"Selected {len(selected)} of {len(names)} features: {listed(selected)}")
        if compare_rows:
            _compare(x, labels, selectors, positive, compare_rows, run)
    return run.metrics


def apply(model: Any, notes: dict[str, Any], files: list[Path], run: Run, reading: Reading) -> None:
    from torchml.files.table import read_table

    if len(files) > 1:
        raise InputError(f"a selection is applied to one table, not {len(files)}")
    table = read_table(files[0], reading)
    names = table.match(notes["columns"])
    selected = [names[position] for position in model.selected]
    say(table.describe(selected))
    table.numbers(selected, gaps=True)
    run.save_csv("reduced.csv", table.frame.drop(columns=list(set(names) - set(selected))))
    run.metrics.update(rows=len(table), selected=selected)


def demo(folder: Path) -> str:
    import numpy as np
    import pandas as pd

    random = np.random.default_rng(0)
    ill = random.random(300) < 0.35
    cases = pd.DataFrame(random.normal(size=(300, 12)), columns=[f"test_{n}" for n in range(12)])
    cases[["test_2", "test_5", "test_9"]] += np.outer(ill, [1.8, -1.4, 1.2])
    cases.round(3).assign(state=np.where(ill, "ill", "well")).to_csv(folder / "cases.csv", index=False)
    found = command(folder / "cases.csv", Run(folder / "select"), "state", compare_rows=0)["selected"]
    return f"Of 12 made-up tests, three of which differ between the classes, select kept {', '.join(found)}."


def _labels(table: "Table", column: str) -> list[str]:
    from torchml.files.numbers import is_gap

    labels, where = table.classes(column), f"{table.path}, column {column!r}"
    sizes = Counter(labels)
    for gap in (label for label in sizes if is_gap(label) and label.lower() != "none"):
        row = table.rows[labels.index(gap)]
        raise InputError(f"{where}: the label of row {row} is missing: fill it in, or give --skip {row}")
    if len(sizes) == 1:
        raise InputError(f"{where} has one class only, {labels[0]!r}: give --label a column with two or more")
    if len(sizes) > min(MOST_CLASSES, len(labels) / 2):
        raise InputError(f"{where} has {len(sizes):,} different values: give --label a column of classes")
    say("  classes: " + ", ".join(f"{name[:30]} ({size:,})" for name, size in sizes.most_common(12)))
    return labels


def _compare(x: Any, labels: list[str], selectors: dict, positive: str | None, most: int, run: Run) -> None:
    import numpy as np

    from torchml.selection.comparison import compare
    from torchml.training.fit import fit

    # An even pick from the rows in class order keeps each class's share.
    shuffled = np.random.default_rng(run.seed).permutation(len(x))
    by_class = shuffled[np.argsort(np.array(labels)[shuffled], kind="stable")]
    rows = np.sort(by_class[np.linspace(0, len(x) - 1, min(most, len(x))).astype(int)])
    sizes = Counter(labels)
    if positive is None and len(sizes) == 2:
        positive = min(sorted(sizes), key=sizes.__getitem__)

    def quietly(*arguments: Any, **options: Any) -> Any:
        return fit(*arguments, **options, accelerator="cpu", enable_progress_bar=False)

    say(f"Ten runs on {len(rows):,} rows; sensitivity is " + (f"of {positive}" if positive else "the classes' mean"))
    table = compare(x[rows], np.array(labels)[rows], selectors, quietly, positive, run.seed).round(4)
    run.save_csv("comparison.csv", table)
    run.metrics.update(positive=positive, comparison=table.to_dict("records"))
    say(table.to_string(index=False, float_format="{:.3f}".format, formatters={"features": "{:.1f}".format}))
