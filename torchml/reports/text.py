"""The categories of a corpus, and the category of each document."""

import statistics
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from torchml.errors import InputError
from torchml.files.corpus import Corpus
from torchml.plots.text import keyword_bars, stability_curve
from torchml.reports.report import Report
from torchml.scores import Matching
from torchml.text import stability
from torchml.text.categorizer import TextCategorizer
from torchml.text.classifier import Assignments
from torchml.text.inputs import spelling, texts_or_embeddings
from torchml.text.vocabulary import Vocabulary
from torchml.text.words import is_unspaced, stop_words

EXCEL_CELL = 32_767  # UTF-16 units; a longer cell spills into the next rows
EXAMPLES, EXCERPT = 3, 300  # typical documents of a category, and the characters shown of each
SHORT = 160  # characters; the words alone serve as well from about two sentences on
MANY_UNASSIGNED = 0.1
ENGLISH_ENCODER, OTHER_ENCODER = "all-MiniLM-L6-v2", "paraphrase-multilingual-MiniLM-L12-v2"
CAPTIONS = {
    "keywords.png": "The words that are common in each category and rare in the others.",
    "stability.png": "How well two halves of the corpus agree on each number of categories: 1 is fully, 0 is chance.",
    "categories.csv": "Each category's keywords and the openings of its most typical documents.",
    "scores.csv": "For each class, how much of its category is right (precision) and how much was found (recall).",
    "confusion.csv": "Where the documents of each known class went.",
    "assignments.csv": "Each document's category, with an estimate of the chance that it is right. -1 is unassigned.",
}


def text_report(model: TextCategorizer, documents: Corpus | Iterable[str], labels: Any = None) -> Report:
    """The categories that a model found in its training texts.

    Args:
        labels: A known class for each document, or a blank, to score the categories against.
    """
    texts = _texts(documents)
    found = model.assign(texts)
    report = Report("Categories of documents", captions=dict(CAPTIONS))
    report.tables["categories.csv"] = _categories(model, texts, found)
    report.figures["keywords.png"] = keyword_bars(model.keywords(), model.names)
    if model.stability:
        _add_suggestion(report, model)
    _add_sizes(report, model, found)
    if labels is not None:
        _add_scores(report, model, labels, found)
    _add_reading(report, model, texts)
    report.tables["assignments.csv"] = _assignments(documents, texts, found, model)
    return report


def assignments_report(model: TextCategorizer, *corpora: Corpus | Iterable[str]) -> Report:
    """The categories of new documents."""
    frames, assigned = [], []
    for corpus in corpora:
        texts = _texts(corpus)
        assigned.append(model.assign(texts))
        frames.append(_assignments(corpus, texts, assigned[-1], model))
        if isinstance(corpus, Corpus) and len(corpora) > 1:
            frames[-1]["source_file"] = str(corpus.table.path)
    tables: dict[str, Any] = {"assignments.csv": pd.concat(frames, ignore_index=True)}
    report = Report("Categories of new documents", tables=tables, captions=dict(CAPTIONS))
    _add_sizes(report, model, Assignments(*map(torch.cat, zip(*assigned, strict=True))))
    return report


def keyword_lists(model: TextCategorizer) -> list[str]:
    """Each category's keywords, as categories.csv has them."""
    return [", ".join(words) for words in model.keywords()]


def _texts(documents: Corpus | Iterable[str]) -> list[str]:
    texts = documents.texts if isinstance(documents, Corpus) else texts_or_embeddings(documents)
    if not isinstance(texts, list):
        raise InputError("a report needs the documents' texts: for embeddings, use model.assign")
    return texts


def _sizes(model: TextCategorizer, found: Assignments) -> list[int]:
    return found.category[found.category >= 0].bincount(minlength=len(model.names)).tolist()


def _add_suggestion(report: Report, model: TextCategorizer) -> None:
    size = stability.suggest(model.stability)
    is_clear = stability.is_clear(model.stability)
    if is_clear:
        report.findings.append(f"Two halves of the corpus, sorted separately, agree best on {size} categories")
    else:
        report.findings.append(f"There is no clear number of categories, so these {size} are only an overview")
    report.metrics.update(stability=model.stability, clear_number=is_clear)
    report.figures["stability.png"] = stability_curve(model.stability, size, is_clear)


def _add_sizes(report: Report, model: TextCategorizer, found: Assignments) -> None:
    sizes = _sizes(model, found)
    is_unassigned = found.category < 0
    n_unassigned = int(is_unassigned.sum())
    n_unread = int((is_unassigned & (found.runner_up < 0)).sum())
    report.metrics.update(documents=len(found.category), categories=len(sizes), names=model.names, sizes=sizes)
    report.metrics.update(unassigned=n_unassigned, without_known_words=n_unread, mean_score=float(found.score.mean()))

    n_documents = max(len(found.category), 1)
    report.findings.append(f"The {len(found.category):,} documents fall into {len(sizes)} categories:")
    for number, (name, size, words) in enumerate(zip(model.names, sizes, model.keywords(4), strict=True)):
        about = f" ({', '.join(words)})" if model.categories and words else ""
        title = " ".join(name.split()) + about
        noun = "document" if size == 1 else "documents"
        report.findings.append(f" Category {number}, {size:,} {noun} ({size / n_documents:.0%}): {title}")
    if n_unassigned:
        unread = f", {n_unread:,} with no known word" if n_unread else ""
        report.findings.append(f" Unassigned (-1): {n_unassigned:,}{unread}")
    if model.categories:
        report.findings.append("If a category's keywords are not what you meant by its name, give it seed words")
    if model.categories and n_unassigned > MANY_UNASSIGNED * len(found.category):
        report.findings.append("Many documents fit none of the categories: see whether one is missing")


def _add_reading(report: Report, model: TextCategorizer, texts: Sequence[str]) -> None:
    vocabulary = model.vocabulary
    assert vocabulary is not None
    report.metrics.update(language=vocabulary.language, terms=len(vocabulary.terms), encoder=model.encoder)
    report.metrics.update(threshold=float(model.classifier.threshold))
    report.findings.append(f"The model knows {len(vocabulary.terms):,} terms. {_treatment(vocabulary)}")
    if model.encoder:
        report.findings.append(f"Meanings are from the encoder {model.encoder}")
    elif statistics.median(len(text) for text in texts if text.strip()) < SHORT:
        name = ENGLISH_ENCODER if vocabulary.language == "english" else OTHER_ENCODER
        report.findings.append(f"The texts are short, so an encoder would help: try --encoder {name}")


def _treatment(vocabulary: Vocabulary) -> str:
    language = vocabulary.language
    if language != "none":
        stopped = "without function words" if stop_words(language) else "with no list of stop words"
        return f"They are {language.capitalize()} word stems, {stopped}"
    if sum(map(is_unspaced, vocabulary.terms)) > len(vocabulary.terms) / 2:
        return "The script has no spaces, so they are runs of two or three characters"
    return "They are words as they are written"


def _add_scores(report: Report, model: TextCategorizer, labels: Any, found: Assignments) -> None:
    classes = pd.Series(list(labels), dtype=object).fillna("").astype(str).to_numpy()
    known = classes != ""
    classes, groups = classes[known], found.category.cpu().numpy()[known]
    positions = {spelling(name): position for position, name in enumerate(model.names)}
    own = [positions.get(spelling(name)) for name in np.unique(classes)]
    # The user's own categories are right or wrong by their names, and not by the luckiest match.
    by_name = bool(model.categories) and set(own) >= set(positions.values())
    matching = _matched_by_name(classes, groups, own) if by_name else Matching.of(classes, groups)

    measures = {"precision": matching.precision, "recall": matching.recall, "f1": matching.f1}
    scores = {"class": matching.classes, "cluster": pd.array(matching.groups, "Int64"), "documents": matching.sizes}
    report.tables["scores.csv"] = pd.DataFrame(scores | measures).round(4)
    matched = zip(matching.groups, matching.confusion.T, strict=True)
    columns = {f"cluster {group}": counts for group, counts in matched if group is not None}
    others = matching.sizes - matching.confusion.sum(1)
    report.tables["confusion.csv"] = pd.DataFrame({"class": matching.classes, **columns, "other": others})
    macro_f1, accuracy = float(matching.f1.mean()), matching.accuracy
    report.metrics.update(macro_f1=macro_f1, accuracy=accuracy)
    report.findings.append(f"On {len(classes):,} labelled documents: macro-F1 {macro_f1:.3f}, accuracy {accuracy:.3f}")


def _matched_by_name(classes: np.ndarray, groups: np.ndarray, own: list[int | None]) -> Matching:
    names, truth = np.unique(classes, return_inverse=True)
    confusion = np.stack([np.bincount(truth[groups == group], minlength=len(names)) for group in own], axis=1)
    return Matching(confusion, np.bincount(truth), names.tolist(), own)


def _assignments(
    documents: Corpus | Iterable[str], texts: list[str], found: Assignments, model: TextCategorizer
) -> pd.DataFrame:
    """A row for each document: the input's columns, and the results."""
    category, score, runner_up, runner_up_score, similarity = (values.cpu().numpy() for values in found)
    results = {
        "cluster": category,
        "cluster_name": np.array([*model.names, "unassigned"], object)[category],
        "score": score.astype(float).round(4),
        "runner_up": runner_up,
        "runner_up_name": np.array([*model.names, ""], object)[runner_up],
        "runner_up_score": runner_up_score.astype(float).round(4),
        "similarity": similarity.astype(float).round(4),
    }
    frame = (
        documents.table.beside(results) if isinstance(documents, Corpus) else pd.DataFrame({"text": texts} | results)
    )
    for name in frame:
        if pd.api.types.is_string_dtype(frame[name].dtype):
            frame[name] = frame[name].map(_fit_for_excel)
    return frame


def _fit_for_excel(cell: object) -> object:
    if not isinstance(cell, str) or len(cell) <= EXCEL_CELL // 2:
        return cell
    units = cell.encode("utf-16-le", "replace")
    room = 2 * (EXCEL_CELL - 2)  # bytes, less those of the ellipsis and of a guard against formulas
    return cell if len(units) <= room else units[:room].decode("utf-16-le", "ignore") + "…"


def _categories(model: TextCategorizer, texts: Sequence[str], found: Assignments) -> pd.DataFrame:
    """A row for each category, with the openings of its most typical documents."""
    frame = pd.DataFrame({"name": model.names, "documents": _sizes(model, found), "keywords": keyword_lists(model)})
    examples = [found.typical(texts, category, EXAMPLES) for category in range(len(frame))]
    for rank in range(EXAMPLES):
        frame[f"example_{rank + 1}"] = [_excerpt(texts[rows[rank]]) if rank < len(rows) else "" for rows in examples]
    return frame.rename_axis("cluster").reset_index()


def _excerpt(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= EXCERPT else line[: EXCERPT - 1] + "…"
