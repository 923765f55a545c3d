"""A map's clusters and anomalies against scikit-learn's: `python -m experiments.benchmarks.som_analysis --data DIR`."""

import argparse
import math
import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.cluster import AgglomerativeClustering, KMeans, SpectralClustering
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

import torchml
from torchml.scores import Matching

MOST_ROWS = 5000  # Ward needs their square in memory
TABLES = {
    "segment.csv": "class",
    "vote.csv": "Class",
    "credit.csv": "class",
    "adult.csv.gz": "income",
    "mammography.csv.gz": "class",
}
PICTURES = ["leaves", "pictures/coil20", "pictures/kth_tips", "pictures/flowers17", "pictures/mpeg7"]
FEATURES = ["edges", "resnet18.a1_in1k"]
RIGHT_NUMBER = 0.3  # the share of the true number of clusters by which a choice may be off


def prepared(table):
    """As `torchml som` prepares it, and with no gaps, since the peers take none."""
    x = torchml.fit(torchml.TablePreparer(), table).transform(table).numpy()
    return np.where(np.isnan(x), np.nanmean(x, axis=0), x)


def labelled_tables(data):
    for name, label in TABLES.items():
        table = pd.read_csv(data / "tables" / name, na_values="?").drop(columns="customer_id", errors="ignore")
        table = table.sample(min(len(table), MOST_ROWS), random_state=0)
        yield name.split(".")[0], prepared(table.drop(columns=label)), table[label].to_numpy()
    for name in "iris", "wine", "breast_cancer", "digits":
        table, labels = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
        yield name, table.to_numpy() if name == "digits" else prepared(table), labels.to_numpy()


def picture_sets(data, cache):
    for folder in PICTURES:
        for features in FEATURES:
            file = cache / f"{Path(folder).name}_{features}.npz"
            if not file.exists():
                model = torchml.fit(torchml.ImageClusterer(2, features), data / folder)
                cache.mkdir(parents=True, exist_ok=True)
                np.savez(file, vectors=model.known, labels=[Path(name).parent.name for name in model.names])
            saved = np.load(file)
            yield file.stem, saved["vectors"], saved["labels"]


def accuracies(som, x, labels):
    k = len(np.unique(labels))
    peers = {
        "k-means": KMeans(k, n_init=10, random_state=0),
        "Ward": AgglomerativeClustering(k),
        "spectral": SpectralClustering(k, affinity="nearest_neighbors", random_state=0),
    }
    found = {"torchml": torchml.fit(som, x).clusters(k)[som.predict(x)]}
    found |= {name: peer.fit_predict(x) for name, peer in peers.items()}
    scores = {name: Matching.of(labels, clusters).accuracy for name, clusters in found.items()}
    return scores | {"true number": k, "chosen": int(som.clusters().max()) + 1}


def clusters(options):
    tables, pictures = {}, {}
    for name, x, labels in labelled_tables(options.data):  # the map of `torchml som`
        tables[name] = accuracies(torchml.SOM(None, "hexagonal", epochs=20), x, labels)
    for name, x, labels in picture_sets(options.data, options.cache):  # the map of `ImageClusterer`
        side = math.ceil(math.sqrt(max(10 * math.sqrt(len(x)), 4 * len(np.unique(labels)))))
        pictures[name] = accuracies(torchml.SOM((side, side), epochs=20, final_radius=0.3), x, labels)
    for title, rows in {"Tables": tables, "Pictures": pictures, "All": tables | pictures}.items():
        frame = pd.DataFrame(rows).T
        is_right = (frame["chosen"] - frame["true number"]).abs() <= RIGHT_NUMBER * frame["true number"]
        if title != "All":
            print(frame.round(3).to_string())
        print(
            f"{title}: {frame.iloc[:, :4].mean().round(3).to_dict()}, number right in {is_right.sum()} of {len(frame)}"
        )


def anomalies(options):
    table = pd.read_csv(options.data / "tables/mammography.csv.gz")
    is_rare = table.pop("class") == 1
    x = prepared(table)
    scores = {
        "SOM, prepared": lambda seed: torchml.fit(torchml.SOM(None, "hexagonal", 20), x, seed=seed).anomaly(x),
        "SOM, standardize=True": lambda seed: torchml.fit(torchml.SOM(standardize=True), table, seed=seed).anomaly(
            table
        ),
        "IsolationForest": lambda seed: -IsolationForest(random_state=seed).fit(table).score_samples(table),
    }
    for name, score in scores.items():
        areas = [roc_auc_score(is_rare, score(seed)) for seed in range(5)]
        print(f"{name:<24}AUC {np.mean(areas):.3f}, from {min(areas):.3f} to {max(areas):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("TORCHML_DATA"), help="the public data sets")
    parser.add_argument("--cache", type=Path, default="runs/vectors", help="where the pictures' vectors are kept")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Graph is not fully connected")
    clusters(options)
    anomalies(options)
