"""The tables that an analyst reads: assignments, categories, and scores against known classes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from torchml.scores import Matching
from torchml.text.categorizer import Assignments, TextCategorizer
from torchml.text.corpus import Corpus

EXCEL_CELL = 32_767  # UTF-16 units; a longer cell spills into the next rows
EXAMPLES, EXCERPT = 3, 300


def assignments(corpus: Corpus, found: Assignments, names: list[str]) -> pd.DataFrame:
    """A row for each document: the input's columns, and the results."""
    category, score, runner_up, runner_up_score, similarity = (values.cpu().numpy() for values in found)
    frame = corpus.table.beside(
        {
            "cluster": category,
            "cluster_name": np.array([*names, "unassigned"], object)[category],
            "score": score.astype(float).round(4),
            "runner_up": runner_up,
            "runner_up_name": np.array([*names, ""], object)[runner_up],
            "runner_up_score": runner_up_score.astype(float).round(4),
            "similarity": similarity.astype(float).round(4),
        }
    )
    return frame.apply(lambda cells: cells.map(_fit_for_excel) if cells.dtype.kind == "O" else cells)


def _fit_for_excel(cell: object) -> object:
    if isinstance(cell, str) and len(cell) > EXCEL_CELL // 2:
        units, room = cell.encode("utf-16-le", "replace"), 2 * (EXCEL_CELL - 2)
        return cell if len(units) <= room else units[:room].decode("utf-16-le", "ignore") + "…"
    return cell


def keyword_lists(model: TextCategorizer) -> list[str]:
    return [", ".join(words) for words in model.keywords()]


def categories(model: TextCategorizer, texts: Sequence[str], found: Assignments) -> pd.DataFrame:
    """A row for each category, with the openings of its most typical documents."""
    sizes = found.category[found.category >= 0].bincount(minlength=len(model.names)).tolist()
    frame = pd.DataFrame({"name": model.names, "documents": sizes, "keywords": keyword_lists(model)})
    examples = [found.typical(texts, category, EXAMPLES) for category in range(len(sizes))]
    for rank in range(EXAMPLES):
        frame[f"example_{rank + 1}"] = [_excerpt(texts[rows[rank]]) if rank < len(rows) else "" for rows in examples]
    return frame.rename_axis("cluster").reset_index()


def _excerpt(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= EXCERPT else line[: EXCERPT - 1] + "…"


def confusion(matching: Matching) -> pd.DataFrame:
    """A row for each class, and a column for the category that was matched to each."""
    columns = {
        f"cluster {group}": matching.confusion[:, position]
        for position, group in enumerate(matching.groups)
        if group is not None
    }
    return pd.DataFrame({"class": matching.classes, **columns, "other": matching.sizes - matching.confusion.sum(1)})


def scores(matching: Matching) -> pd.DataFrame:
    measures = {"precision": matching.precision, "recall": matching.recall, "f1": matching.f1}
    groups = pd.array(matching.groups, "Int64")
    return pd.DataFrame({"class": matching.classes, "cluster": groups, "documents": matching.sizes, **measures}).round(
        4
    )
