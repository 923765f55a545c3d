"""The paper's Table 7: several models, with all features and with each selection, beside a guess that uses none."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.svm import SVC, SVR
from threadpoolctl import threadpool_limits

from torchml.data import Data
from torchml.errors import InputError
from torchml.selection.artmap import FuzzyARTMAP
from torchml.selection.classes import Target, stratified_rows
from torchml.selection.selector import FeatureSelector
from torchml.tables.preparer import TablePreparer

FOLDS, REPEATS = 5, 2
MLP = {"hidden_layer_sizes": (16,), "solver": "lbfgs", "alpha": 1.0, "max_iter": 100}
BASELINE = "none"  # the selection of the guess that uses no feature

Run = tuple[np.ndarray, np.ndarray]  # the truth and the guesses, for the test rows of a fold


def compare(
    inputs: Any,
    labels: Any,
    selectors: Mapping[str, FeatureSelector],
    most_rows: int = 2000,
    positive: Any = None,
    target: str = "auto",
    seed: int = 0,
) -> pd.DataFrame:
    """How well each model does on left-out rows, over ten runs: five stratified folds, twice.

    Selection and scaling see only the training rows of each run. Classes get accuracy, sensitivity and
    specificity. Those two are of the `positive` class: by default the rarer of two, or else the mean over all
    classes. A number gets R^2 and the mean absolute error.
    """
    goal = Target.of(labels, target)
    data = TablePreparer().read(inputs).seeded(seed)
    rows = stratified_rows(goal.numbers, most_rows, data.generator())
    truth = (goal.numbers if goal.values is None else goal.values).numpy()
    data = data.annotated(truth, None).select(rows)
    strata = goal.numbers[rows].numpy()
    if not enough_to_compare(goal.numbers[rows]):
        raise InputError(f"comparing models needs two classes or ranges of at least {FOLDS} rows each: add rows")
    positive = positive_class(goal, positive)
    kind = "classes" if goal.values is None else "number"

    runs: dict[tuple[str, str], list[Run]] = defaultdict(list)
    widths: dict[str, list[int]] = defaultdict(list)
    folds = RepeatedStratifiedKFold(n_splits=FOLDS, n_repeats=REPEATS, random_state=seed)
    # The models are small, and the threads of NumPy, SciPy and torch would spend their time waiting for each other.
    with threadpool_limits(1, "blas"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The least populated class")
        for parts in folds.split(strata, strata):
            train, test = (data.select(torch.from_numpy(part)) for part in parts)
            for name, columns, guesses in _fold(train, test, selectors, kind):
                widths[name].append(len(columns))
                for model, guess in guesses.items():
                    runs[name, model].append((np.asarray(test.labels), guess))

    table = []
    for (name, model), own in runs.items():
        measures = _rates(own, goal.classes, positive) if kind == "classes" else _errors(own)
        table.append({"selection": name, "features": np.mean(widths[name]), "classifier": model, **measures})
    return pd.DataFrame(table)


def enough_to_compare(numbers: torch.Tensor) -> bool:
    """Whether every fold can have rows of two classes."""
    return int((numbers.bincount() >= FOLDS).sum()) >= 2


def positive_class(target: Target, positive: Any = None) -> Any:
    """The class that sensitivity is of: the one given, or the rarer of two, or None."""
    if positive is not None and (target.values is not None or positive not in target.classes):
        raise InputError(f"the positive class {positive!r} is not among the classes {target.classes}")
    if positive is None and target.values is None and len(target.classes) == 2:
        return target.classes[int(target.numbers.bincount().argmin())]
    return positive


def _fold(
    train: Data, test: Data, selectors: Mapping[str, FeatureSelector], kind: str
) -> Iterator[tuple[str, tuple[int, ...], dict[str, np.ndarray]]]:
    """Each selection's name, its columns, and each model's guesses for the test rows."""
    y = np.asarray(train.labels)
    preparer = TablePreparer().fit_to(train)
    known, new = (preparer(part[:]).nan_to_num(0) for part in (train, test))  # a gap is the mean, or no word
    choices = {"all": tuple(range(train.n_features))}
    for name, selector in selectors.items():
        fitted = FeatureSelector(selector.rule, selector.n_selected, selector.chosen, kind).fit_to(train)
        choices[name] = tuple(sorted(fitted.selected.tolist()))
    guesses = {}
    guess = _classify if kind == "classes" else _regress
    for columns in set(choices.values()):
        features = torch.isin(preparer.owners, torch.tensor(columns))
        guesses[columns] = guess(known[:, features].numpy(), y, new[:, features].numpy(), train.seed)
    for name, columns in choices.items():
        yield name, columns, guesses[columns]
    if kind == "classes":
        yield BASELINE, (), {"majority class": np.full(len(test), np.bincount(y).argmax())}
    else:
        yield BASELINE, (), {"mean": np.full(len(test), y.mean())}


def _classify(x: np.ndarray, y: np.ndarray, new: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    artmap = FuzzyARTMAP().fit_to(Data.of(x).annotated(y, None).seeded(seed))
    return {
        "MLP": MLPClassifier(**MLP, random_state=seed).fit(x, y).predict(new),
        "Fuzzy ARTMAP": np.asarray(artmap.predict(new)),
        "SVM": SVC().fit(x, y).predict(new),
        "kNN": KNeighborsClassifier().fit(x, y).predict(new),
    }


def _regress(x: np.ndarray, y: np.ndarray, new: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    """The models' penalties assume a target of variance 1."""
    mean, deviation = y.mean(), y.std() or 1.0
    models = {"MLP": MLPRegressor(**MLP, random_state=seed), "SVM": SVR(), "kNN": KNeighborsRegressor()}
    return {
        name: mean + deviation * model.fit(x, (y - mean) / deviation).predict(new) for name, model in models.items()
    }


def _rates(runs: list[Run], classes: list[Any], positive: Any) -> dict[str, float]:
    """Rates are pooled over the runs, as a fold may lack a rare class."""
    accuracies = [np.mean(truth == guess) for truth, guess in runs]
    truths, guesses = np.concatenate(runs, axis=1)
    sizes = np.bincount(truths, minlength=len(classes))
    hits = np.bincount(truths[truths == guesses], minlength=len(classes))
    false_alarms = np.bincount(guesses, minlength=len(classes)) - hits
    scored = np.flatnonzero(sizes) if positive is None else [classes.index(positive)]
    return {
        "accuracy": float(np.mean(accuracies)),
        "sensitivity": np.mean(hits[scored] / np.maximum(sizes[scored], 1)),
        "specificity": np.mean(1 - false_alarms[scored] / (sizes.sum() - sizes[scored])),
        "accuracy_sd": float(np.std(accuracies, ddof=1)),
    }


def _errors(runs: list[Run]) -> dict[str, float]:
    explained = [r2_score(*run) for run in runs]
    return {
        "r2": float(np.mean(explained)),
        "mean_absolute_error": float(np.mean([np.abs(truth - guess).mean() for truth, guess in runs])),
        "r2_sd": float(np.std(explained, ddof=1)),
    }
