"""FeatureSelector beside scikit-learn's mutual information: python -m experiments.benchmarks.selection DATA"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import mutual_info_classif
from sklearn.model_selection import train_test_split

import torchml
from experiments.benchmarks.harness import compare

LABELS = {"adult.csv.gz": "income", "credit.csv": "class", "segment.csv": "class"}


def race(title: str, table: pd.DataFrame, labels: pd.Series) -> None:
    """Both choose equally many columns from 70% of the rows. Trees on those columns are scored on the rest."""
    train, test, known, truth = train_test_split(table, labels, test_size=0.3, random_state=0, stratify=labels)
    is_category = np.array([dtype.kind not in "biuf" for dtype in table.dtypes])
    codes = train.assign(**{name: train[name].factorize()[0] for name in table.columns[is_category]})

    def ours(seed: int) -> list[str]:
        return torchml.fit(torchml.FeatureSelector(), train, labels=known, seed=seed).names

    def theirs(seed: int) -> list[str]:
        scores = mutual_info_classif(codes, known, discrete_features=is_category, random_state=seed, n_jobs=-1)
        return list(table.columns[np.argsort(-scores)[:n_kept]])

    def accuracy(names: list[str]) -> dict[str, float]:
        x = pd.get_dummies(table[names])
        trees = ExtraTreesClassifier(50, min_samples_leaf=3, random_state=0, n_jobs=-1).fit(x.loc[train.index], known)
        return {"accuracy": trees.score(x.loc[test.index], truth)}

    n_kept = len(ours(0))
    title += f": {n_kept} of {table.shape[1]} columns; accuracy with all is {accuracy(list(table))['accuracy']:.3f}"
    compare(title, {"joint rule": ours, "mutual_info_classif": theirs}, accuracy)


if __name__ == "__main__":
    for name, label in LABELS.items():
        table = pd.read_csv(Path(sys.argv[1], "tables", name)).drop(columns="customer_id", errors="ignore")
        race(name, table.drop(columns=label), table[label])
    race("breast cancer", *load_breast_cancer(return_X_y=True, as_frame=True))
    race("digits", *load_digits(return_X_y=True, as_frame=True))
