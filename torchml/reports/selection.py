"""What a selection of features found: the ranking with its reasons, the picture, and the comparison of models."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from torchml import files
from torchml.plots.selection import circle_segments
from torchml.reports.report import Report
from torchml.selection.classes import Target
from torchml.selection.comparison import BASELINE, compare, enough_to_compare, positive_class
from torchml.selection.selector import NONE, RULES, FeatureSelector
from torchml.tables.wording import amount, percent

MOST_REASONS = 8  # sentences of each kind
CAPTIONS = {
    "ranking.csv": "The selected columns, then the rest. The score is what a column tells of the label on its own, in "
    "bits, or its loading under the pca rule. The gain is the share of the label's variance that is lost without it.",
    "circle_segments.png": "Each slice is a column. The rows run outward, sorted by class, and colour is the value. "
    "A column matters on its own if its colour changes at the black circles.",
    "comparison.csv": "How well each model predicts the label for rows that it was not trained on, with all columns "
    "and with each selection. The last line is a guess that uses no column.",
    "reduced.csv": "The table without the features that were not selected.",
}


def selection_report(
    model: FeatureSelector, data: Any, labels: Any, *, compare_rows: int = 2000, positive: Any = None, seed: int = 0
) -> Report:
    """The ranking of a selector that was fitted on `data` and `labels`.

    Args:
        compare_rows: Compare models on at most this many rows, or not at all for 0.
        positive: The class that sensitivity is of. By default the rarer of two.
    """
    target = Target.of(labels, model.target)
    rows = model.read(data).annotated(np.asarray(labels), None).seeded(seed)
    report = Report(f"{len(model.selected)} of {model.n_features:,} features selected", captions=dict(CAPTIONS))
    report.metrics = {"rows": len(rows), "selected": model.names}
    if target.values is None:
        report.metrics["classes"] = Counter(np.asarray(labels).tolist())
        report.metrics["majority_baseline"] = target.numbers.bincount().max().item() / len(rows)
    report.findings = [f"Selected {len(model.selected)} of {model.n_features} features: {files.listed(model.names)}"]
    report.findings += _reasons_in_words(model)
    report.tables["ranking.csv"] = _ranking(model)
    report.figures["circle_segments.png"] = circle_segments(**model.circle_segments(rows))
    if compare_rows and not enough_to_compare(target.numbers):
        report.findings.append("There are too few rows of each kind to compare models.")
    elif compare_rows:
        positive = positive_class(target, positive)
        table = compare(data, labels, _rivals(model), compare_rows, positive, model.target, seed).round(4)
        report.tables["comparison.csv"] = table
        report.metrics |= {"positive": positive, "comparison": table.to_dict("records")}
        report.findings += _comparison_in_words(table, model, min(compare_rows, len(rows)), positive)
    elif target.values is None:
        baseline = percent(report.metrics["majority_baseline"])
        report.findings.append(f"Always guessing the commonest class is right for {baseline} of the rows.")
    return report


def _rivals(model: FeatureSelector) -> dict[str, FeatureSelector]:
    rivals = {rule: FeatureSelector(rule, model.n_selected) for rule in RULES}
    return rivals | ({"own": model.unfitted()} if model.chosen else {})


def _ranking(model: FeatureSelector) -> pd.DataFrame:
    names, selected = model.preparer.names, set(model.selected.tolist())
    table = pd.DataFrame({"feature": names, "score": model.scores.float().cpu().numpy()})
    table["selected"] = table.index.isin(selected)
    if len(model.gains):
        table["gain"] = model.gains.float().cpu().numpy()
        table["reason"] = [_reason(model, column, names, selected) for column in range(len(names))]
    return table.sort_values(["selected", "score"], ascending=False, kind="stable")


def _reason(model: FeatureSelector, column: int, names: list[str], selected: set[int]) -> str:
    partner, original = int(model.partners[column]), int(model.repeats[column])
    if partner != NONE:
        return f"matters together with {names[partner]}"
    if original != NONE:
        return f"repeats {names[original]}"
    if model.gains[column] > 0:
        return "adds to the others"
    return "the best of the rest" if column in selected else "adds too little to the selected ones"


def _reasons_in_words(model: FeatureSelector) -> list[str]:
    names = model.preparer.names
    pairs = {tuple(sorted(pair)) for pair in enumerate(model.partners.tolist()) if NONE not in pair}
    together = [f"  {names[a]} and {names[b]} tell more together than apart." for a, b in sorted(pairs)]
    copies: dict[int, list[str]] = {}
    selected = model.selected.tolist()
    for column, original in enumerate(model.repeats.tolist()):
        if original != NONE and column not in selected:
            copies.setdefault(original, []).append(names[column])
    repeated = [f"  Left out for repeating {names[original]}: {files.listed(own)}" for original, own in copies.items()]
    if len(model.gains) and not model.gains.any():
        return ["No feature tells more about the label than chance would, so do not rely on this choice."]
    return together[:MOST_REASONS] + repeated[:MOST_REASONS]


def _comparison_in_words(table: pd.DataFrame, model: FeatureSelector, n_rows: int, positive: Any) -> list[str]:
    measure = "accuracy" if "accuracy" in table else "r2"
    best = table.sort_values(measure).groupby("selection").last()
    own, every, baseline = (best.loc[name] for name in ("own" if model.chosen else model.rule, "all", BASELINE))
    if measure == "accuracy":
        verdict = (
            f"is right for {own[measure]:.1%} of unseen rows with this selection, and {every[measure]:.1%} with all "
            f"features. Always guessing the commonest class is right for {baseline[measure]:.1%}."
        )
        note = f" Sensitivity is how much a model finds of {_found_class(positive)}."
    else:
        errors = [amount(row["mean_absolute_error"]) for row in (own, every, baseline)]
        verdict = (
            f"is off by {errors[0]} on average for unseen rows with this selection, and by {errors[1]} with all "
            f"features. Always guessing the mean is off by {errors[2]}."
        )
        note = ""
    return [f"The best model {verdict}", f"comparison.csv has each model's mean of ten runs on {n_rows:,} rows.{note}"]


def _found_class(positive: Any) -> str:
    return "each class, on average" if positive is None else f"the class {positive!r}"
