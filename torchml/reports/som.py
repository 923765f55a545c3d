"""What a map found in a table: its clusters, its unusual rows and its gaps."""

from collections import Counter
from typing import Any

import pandas as pd
import torch

from torchml import files
from torchml.errors import InputError
from torchml.files.names import renamed_apart
from torchml.plots import maps
from torchml.reports.report import Report
from torchml.reports.som_clusters import Clusters
from torchml.reports.som_page import clusters_section, map_section
from torchml.reports.som_rows import Placed
from torchml.tables.imputation import MEASURED_ROWS, imputation_errors
from torchml.tables.map import TableMap
from torchml.tables.wording import counted, percent, rounded

UNFAMILIAR = 0.05  # of the rows: fewer rare or new words are to be expected
CAPTIONS = {
    "planes.png": "The map once for each column, coloured by a tile's typical value. The lines part the clusters. "
    "Columns with similar patterns go together.",
    "clusters.png": "Where each cluster lies. Clusters that touch are more alike than those far apart.",
    "classes.png": "The commonest class of each tile's rows. The lines part the clusters.",
    "hits.png": "How many rows sit on each tile, or unit. Grey tiles have none.",
    "u_matrix.png": "How much each tile differs from its neighbours. A dark ridge is a gap between groups of rows. "
    "Where a line runs through a pale area, one cluster shades into the next.",
    "clusters.csv": "Each cluster's size, what sets it apart, and its median or commonest value in each column.",
    "anomalies.csv": "The most unusual rows. The anomaly is how far a row is from the rows most like it, "
    "where about 1 is ordinary.",
    "assignments.csv": "Every row with its cluster, its tile (unit), and its anomaly. An anomalous row also has the "
    "columns that make it so.",
    "units.csv": "The typical row of each tile.",
    "imputed.csv": "The table with each empty cell filled in from the rows most like its own.",
}


def som_report(
    model: TableMap,
    data: Any,
    labels: Any = None,
    *,
    label_name: str | None = None,
    cells: pd.DataFrame | None = None,
    trained_on_it: bool = True,
    seed: int = 0,
) -> Report:
    """The clusters, anomalies and gaps of `data`, which is a DataFrame or anything else that `fit` takes.

    Args:
        labels: A class or an amount for each row, which is compared with the clusters.
        label_name: What to call it. By default the name of the Series.
        cells: The table to write beside each row's results, with the model's columns among its own. By default
            it is `data`, if that is a DataFrame.
        trained_on_it: False leaves out what only concerns the map: its figures, its units and its test of imputation.
    """
    n_clusters = counted(len(model.cluster_names), "cluster")
    if cells is None and isinstance(data, pd.DataFrame):
        cells = data
    placed = Placed(model, model.read(data).seeded(seed), cells)
    if labels is not None and len(labels) != len(placed.data):
        raise InputError(f"labels must have one value for each of the {len(placed.data)} rows, not {len(labels)}")
    clusters = Clusters(placed, labels, label_name or str(getattr(labels, "name", None) or "label"))

    report = Report(f"{n_clusters} in {counted(len(placed.data), 'row')}", captions=dict(CAPTIONS))
    report.metrics = _metrics(placed, clusters)
    report.findings = [
        f"The rows fall into {n_clusters} of similar rows, judged on {counted(model.n_features, 'column')}:",
        *clusters.findings(),
        _anomaly_finding(placed),
    ]
    if trained_on_it and model.n_clusters is None:
        report.findings.insert(1 + len(clusters), "Their number was chosen from the data.")
    report.sections = [clusters_section(clusters), map_section(placed, clusters)]
    report.tables["clusters.csv"] = clusters.table()
    if placed.n_flagged:
        report.tables["anomalies.csv"] = placed.anomalies()
    report.tables["assignments.csv"] = placed.assignments
    if trained_on_it:
        _describe_map(report, model, clusters)
    else:
        report.findings += _unfamiliar_words(placed)
    report.figures["hits.png"] = maps.hits(model.som.lattice, torch.from_numpy(placed.hits), model.unit_clusters)
    if placed.n_gaps:
        _fill_gaps(report, placed, data, measure=trained_on_it)
    if n_empty := report.metrics["empty_rows"]:
        report.findings.append(f"Rows with nothing to measure get unit and cluster -1: {n_empty:,} of them.")
    return report


def _metrics(placed: Placed, clusters: Clusters) -> dict[str, Any]:
    model, data, n_placed = placed.model, placed.data, int(placed.hits.sum())
    return {
        "rows": len(data),
        "shape": model.som.lattice.shape,
        "clusters": len(clusters),
        "cluster_sizes": clusters.sizes.tolist(),
        "cluster_names": clusters.names,
        **clusters.scores,
        "anomalies": placed.n_flagged,
        "anomaly_threshold": model.som.anomaly_threshold.item(),
        "quantization_error": placed.total_distance / n_placed if n_placed else None,
        "topographic_error": model.som.topographic_error(model.preparer.transform(data[data.draw(MEASURED_ROWS)])),
        "gaps": placed.n_gaps,
        "empty_rows": len(data) - n_placed,
    }


def _anomaly_finding(placed: Placed) -> str:
    if not placed.n_flagged:
        return "No row is far from all the others."
    blamed = Counter(next(iter(own)) for own in placed.reasons if own)
    columns = files.listed([name for name, _ in blamed.most_common(3)])
    rows = "1 row is" if placed.n_flagged == 1 else f"{placed.n_flagged:,} rows are"
    share = percent(placed.n_flagged / len(placed.data))
    return f"{rows} unusual ({share}), chiefly in {columns}. anomalies.csv has the most unusual, and says why."


def _unfamiliar_words(placed: Placed) -> list[str]:
    """New data may spell its categories in another way, which would otherwise pass unseen."""
    preparer = placed.model.preparer
    shares = {}
    for name, words, codes in zip(preparer.names, preparer.words, placed.data[placed.sample].T, strict=True):
        if words:
            shares[name] = (codes == len(words)).double().mean().item()
    found = [f"{name} ({percent(share)} of the rows)" for name, share in shares.items() if share > UNFAMILIAR]
    if not found:
        return []
    return [f"Values that were rare or absent in training count as one category, in {', '.join(found)}."]


def _describe_map(report: Report, model: TableMap, clusters: Clusters) -> None:
    som, preparer, units = model.som, model.preparer, model.weights
    lattice, borders = som.lattice, model.unit_clusters
    words = [own if own != [] else ["(none is common)"] for own in preparer.words]
    names = [f"{number}: {name}" for number, name in enumerate(clusters.names)]
    report.figures["planes.png"] = maps.planes(lattice, units, preparer.names, borders, model.shades, words)
    report.figures["clusters.png"] = maps.classes(lattice, borders, names, "Clusters", borders)
    if som.classes:
        report.figures["classes.png"] = maps.classes(
            lattice, som.unit_classes, som.classes, clusters.label_name, borders
        )
    report.figures["u_matrix.png"] = maps.u_matrix(lattice, som.u_matrix(), borders)

    row, column = lattice.cells.T.numpy()
    places = {"unit": range(len(lattice)), "map_row": row, "map_column": column, "cluster": borders.cpu().numpy()}
    values = {
        name: own if own.dtype == object else rounded(own, own.max() - own.min())
        for name, own in preparer.spell(units).items()
    }
    report.tables["units.csv"] = pd.concat([pd.DataFrame(places), renamed_apart(pd.DataFrame(values), places)], axis=1)


def _fill_gaps(report: Report, placed: Placed, data: Any, measure: bool) -> None:
    if placed.cells is None:
        name = "imputed.npy"
        report.outputs[name] = lambda path: files.write_array(path, placed.imputed_blocks(), len(placed.data))
    else:
        name = "imputed.csv"
        columns = placed.model.labels_in(data) if isinstance(data, pd.DataFrame) else placed.model.preparer.names
        report.tables[name] = lambda: placed.imputed(columns)
    sentences = [f"{name} fills in {counted(placed.n_gaps, 'empty cell')}."]
    errors = imputation_errors(placed.model, placed.data) if measure else {}
    if "imputation_rmse" in errors:
        by_map, by_mean = errors["imputation_rmse"], errors["column_mean_rmse"]
        sentences.append(
            f"In a test on hidden cells, numbers were off by {by_map:.2f} standard deviations, "
            f"against {by_mean:.2f} for the column's mean."
        )
    if "imputation_accuracy" in errors:
        by_map, by_commonest = errors["imputation_accuracy"], errors["commonest_word_accuracy"]
        sentences.append(
            f"Of hidden categories, {percent(by_map)} were filled in right, "
            f"against {percent(by_commonest)} for the column's commonest value."
        )
    report.metrics |= errors
    report.findings.append(" ".join(sentences))
