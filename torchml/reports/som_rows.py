"""Where a table's rows fall on a map, and the results that have a line for each row."""

import tempfile
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchml.data import Data
from torchml.files.names import renamed_apart
from torchml.tables.map import TableMap
from torchml.tables.wording import amounts, rounded

BLOCK_ROWS = 16_384  # at least: each block sets up a search
SAMPLE, SAMPLE_VALUES = 50_000, 2**22  # the most rows, and cells, from which clusters are described
RECORD = np.dtype([("unit", "i4"), ("distance", "f4"), ("anomaly", "f4"), ("flagged", "?")])
RESPONSIBLE, MOST_RESPONSIBLE = 0.5, 3  # a column is named if it has this much of the first one's share
LISTED_ANOMALIES = 100


class Placed:
    """The rows of `data` on the map. `cells` is the user's whole table, to be written beside the results.

    One pass finds each row's unit. The findings go to a temporary file, as an array may be larger than memory.
    """

    def __init__(self, model: TableMap, data: Data, cells: pd.DataFrame | None) -> None:
        self.model, self.data, self.cells = model, data, cells
        self.unit_clusters = model.unit_clusters.cpu().numpy()
        self.hits = np.zeros(len(self.unit_clusters), np.int64)
        self.n_gaps = self.n_flagged = 0
        self.total_distance = 0.0
        self.worst = np.zeros(0, np.int64)  # the flagged rows with the highest scores, from the highest
        with tempfile.TemporaryFile() as file:
            self.records = np.memmap(file, RECORD, "w+", shape=len(data))
        for rows in data.slices(BLOCK_ROWS):
            self._place(rows)

    def _place(self, rows: slice) -> None:
        x, records = self.data[rows], self.records[rows]
        found = self.model.assign(x)
        for name in RECORD.names or ():
            records[name] = getattr(found, name).cpu().numpy()
        units = records["unit"]
        self.hits += np.bincount(units[units >= 0], minlength=len(self.hits))
        self.total_distance += found.distance.double().nansum().item()
        self.n_gaps += int(x.isnan().sum()) if self.data.gaps else 0
        flagged = rows.start + np.flatnonzero(records["flagged"])
        self.n_flagged += len(flagged)
        candidates = np.concatenate([self.worst, flagged])
        self.worst = candidates[np.argsort(-self.records["anomaly"][candidates], kind="stable")[:LISTED_ANOMALIES]]

    def clusters(self, rows: Any = slice(None)) -> np.ndarray:
        units = self.records["unit"][rows]
        return np.where(units >= 0, self.unit_clusters[units], -1)

    @cached_property
    def sample(self) -> Tensor:
        """The positions of the rows that stand for all. For an ordinary table they are all."""
        return self.data.draw(min(SAMPLE, SAMPLE_VALUES // self.data.n_features))

    def assignments(self) -> Iterator[pd.DataFrame]:
        som = self.model.som
        places, names = som.lattice.cells.numpy(), np.array(self.model.cluster_names, dtype=object)
        for rows in self.data.slices(BLOCK_ROWS):
            records, clusters = np.array(self.records[rows]), self.clusters(rows)
            units = records["unit"].astype(np.int64)
            results = {
                "unit": units,
                "map_row": _of(places[:, 0], units, -1),
                "map_column": _of(places[:, 1], units, -1),
                "cluster": clusters,
                "distance": records["distance"],
            }
            if som.classes:
                unit_classes = np.array(som.classes, dtype=object)[som.unit_classes.cpu().numpy()]
                results["unit_class"] = _of(unit_classes, units, None)
            results |= {
                "cluster_name": _of(names, clusters, None),
                "anomaly": records["anomaly"],
                "anomalous": records["flagged"],
                "anomaly_columns": self._responsible_names(self.data[rows], records["flagged"]),
            }
            yield self.beside(np.arange(rows.start, rows.stop), results)

    def _responsible_names(self, x: Tensor, flagged: np.ndarray) -> np.ndarray:
        texts = np.full(len(x), None)
        if flagged.any():
            names = self.model.preparer.names
            shares = self.model.explain(x[torch.from_numpy(flagged)]).shares
            texts[flagged] = ["; ".join(names[column] for column in own) for own in _responsible(shares)]
        return texts

    @cached_property
    def reasons(self) -> list[dict[str, str]]:
        """For each of the `worst` rows, its responsible columns and what is odd about each."""
        if len(self.worst) == 0:
            return []
        ascending, places = torch.from_numpy(self.worst).sort()
        x = self.data[ascending][places.argsort()]
        shares, expected = self.model.explain(x)
        preparer = self.model.preparer
        names, found, usual = preparer.names, preparer.spell(x), preparer.spell(expected)
        return [
            {names[column]: _oddity(found[names[column]][row], usual[names[column]][row]) for column in own}
            for row, own in enumerate(_responsible(shares))
        ]

    def anomalies(self) -> pd.DataFrame:
        why = ["; ".join(f"{name} {oddity}" for name, oddity in own.items()) for own in self.reasons]
        results = {"anomaly": self.records["anomaly"][self.worst], "why": why}
        table = self.beside(self.worst, results)
        return table[[*results, *table.columns.drop(list(results))]]

    def beside(self, rows: np.ndarray, results: Mapping[str, Any]) -> pd.DataFrame:
        """These rows of the table, or their numbers for an array, and then the results."""
        if self.cells is None:
            return pd.DataFrame({"row": rows, **results})
        cells = self.cells.iloc[rows].reset_index(drop=True)
        return pd.concat([renamed_apart(cells, results), pd.DataFrame(results)], axis=1)

    def imputed_blocks(self) -> Iterator[np.ndarray]:
        return (self.model.impute(self.data[rows]).cpu().numpy() for rows in self.data.slices(BLOCK_ROWS))

    def imputed(self, columns: list[Any]) -> Iterator[pd.DataFrame]:
        """The table with the gaps of its `columns`, which are the model's, filled. Other cells stay as they came."""
        assert self.cells is not None
        units = self.model.weights
        spans = (units.amax(0) - units.amin(0)).tolist()
        for rows in self.data.slices(BLOCK_ROWS):
            x, block = self.data[rows], self.cells.iloc[rows].copy()
            filled = self.model.preparer.spell(self.model.impute(x)).values()
            for column, values, gaps, span in zip(columns, filled, x.isnan().cpu().numpy().T, spans, strict=True):
                if gaps.any():
                    cells = block[column].to_numpy(dtype=object, copy=True)
                    cells[gaps] = values[gaps] if values.dtype == object else rounded(values[gaps], span)
                    block[column] = cells
            yield block


def _of(values: np.ndarray, positions: np.ndarray, missing: Any) -> np.ndarray:
    return np.where(positions >= 0, values[positions], missing)


def _responsible(shares: Tensor) -> list[list[int]]:
    largest, columns = shares.cpu().topk(min(MOST_RESPONSIBLE, shares.shape[1]))
    named = largest >= RESPONSIBLE * largest[:, :1]
    return [own[kept].tolist() for own, kept in zip(columns.numpy(), named.numpy(), strict=True)]


def _oddity(found: Any, usual: Any) -> str:
    if not isinstance(found, str):
        found, usual = amounts([float(found), float(usual)])
    return f"is {found}" if found == usual else f"is {found} where similar rows have {usual}"
