"""The paper's Table 7: four classifiers, with all features and with each selection."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from torchml.errors import InputError
from torchml.selection.artmap import FuzzyARTMAP
from torchml.selection.classes import number_classes
from torchml.selection.selector import FeatureSelector

FOLDS, REPEATS = 5, 2


def compare(
    x: np.ndarray,
    labels: Any,
    selectors: Mapping[str, FeatureSelector],
    fit: Callable[..., Any],
    positive: Any = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Accuracy, sensitivity and specificity over ten runs: five stratified folds, twice.

    Selection, imputation and scaling see only the training rows of each run. `fit` is `torchml.fit`.
    Sensitivity is of the `positive` class: by default the rarer of two, or else the mean over all classes.
    """
    names, numbers = number_classes(labels)
    y = numbers.numpy()
    sizes = np.bincount(y)
    if np.sort(sizes)[-2] < FOLDS:
        raise InputError(f"comparing classifiers needs two classes of at least {FOLDS} rows each: add rows")
    if positive is not None and positive not in names:
        raise InputError(f"the positive class {positive!r} is not among the labels {names}")
    scored = [names.index(positive)] if positive is not None else [sizes.argmin()] if len(names) == 2 else ...

    confusions: dict[tuple[str, str], list[np.ndarray]] = {}
    widths: dict[str, list[int]] = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The least populated class")
        for train, test in RepeatedStratifiedKFold(n_splits=FOLDS, n_repeats=REPEATS, random_state=seed).split(x, y):
            prepare = make_pipeline(SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler())
            z = prepare.fit(x[train]).transform(x)
            choices = {"all": list(range(x.shape[1]))}
            for name, selector in selectors.items():
                choices[name] = fit(selector, x[train], labels=y[train], seed=seed).selected.tolist()
            for name, columns in choices.items():
                widths.setdefault(name, []).append(len(columns))
                guesses = _classify(z[train][:, columns], y[train], z[test][:, columns], fit, seed)
                for classifier, guess in guesses.items():
                    confusion = confusion_matrix(y[test], guess, labels=range(len(names)))
                    confusions.setdefault((name, classifier), []).append(confusion)
    return pd.DataFrame(
        {"selection": name, "features": np.mean(widths[name]), "classifier": classifier}
        | _rates(np.stack(runs), scored)
        for (name, classifier), runs in confusions.items()
    )


def _classify(x: np.ndarray, y: np.ndarray, new: np.ndarray, fit: Callable[..., Any], seed: int) -> dict:
    mlp = MLPClassifier((16,), solver="lbfgs", alpha=1.0, max_iter=100, random_state=seed)
    artmap = fit(FuzzyARTMAP(), torch.from_numpy(x), labels=y, seed=seed)
    return {
        "MLP": mlp.fit(x, y).predict(new),
        "Fuzzy ARTMAP": artmap.predict(new).numpy(),
        "SVM": SVC().fit(x, y).predict(new),
        "kNN": KNeighborsClassifier().fit(x, y).predict(new),
    }


def _rates(runs: np.ndarray, scored: Any) -> dict[str, float]:
    """From (runs, true class, predicted class) counts. Rates are pooled, as a fold may lack a rare class."""
    accuracies = runs.trace(axis1=1, axis2=2) / runs.sum((1, 2))
    pooled = runs.sum(0)
    hits, sizes = pooled.diagonal(), pooled.sum(1)
    return {
        "accuracy": accuracies.mean(),
        "sensitivity": (hits / sizes)[scored].mean(),
        "specificity": (1 - (pooled.sum(0) - hits) / (sizes.sum() - sizes))[scored].mean(),
        "accuracy_sd": accuracies.std(ddof=1),
    }
