"""`torchml text`: sort documents into named categories."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from torchml.cli.run import Run
from torchml.cli.terminal import say
from torchml.errors import InputError
from torchml.files.options import DEFAULT, Reading

if TYPE_CHECKING:
    from torchml.text.categorizer import Assignments, TextCategorizer
    from torchml.text.corpus import Corpus

CATEGORIES = "categories.csv"
MOST_CLASSES = 1000


def _option(help: str, default: str | bool = True) -> Any:
    return typer.Option(help=help, show_default=default)


def command(
    source: Annotated[Path, typer.Argument(help="A table, JSON Lines, or a folder of text files.")],
    run: Run,
    reading: Reading = DEFAULT,
    column: Annotated[str | None, _option("The text's column, or several: A,B.", "the one with most text")] = None,
    categories: Annotated[int | None, typer.Option(help="How many.", min=2, show_default="the most stable")] = None,
    label: Annotated[str | None, _option("A column of known classes to score against; for files, folder.")] = None,
    language: Annotated[str, _option("Of the stems and stop words: auto, none, english, german, ...")] = "auto",
    method: Annotated[str, _option("fastica or natural-gradient.")] = "fastica",
    recipe: Annotated[str, _option("refined, or paper for the published settings.")] = "refined",
    min_similarity: Annotated[float | None, _option("Below it a document is unassigned.", "from the data")] = None,
) -> dict[str, Any]:
    """Sort documents into named categories, without labels."""
    from torchml.plots.text import keyword_bars, stability_curve
    from torchml.text import tables
    from torchml.text.categorizer import TextCategorizer
    from torchml.text.corpus import read_corpus

    with run.start("text"):
        model = TextCategorizer(categories, method, recipe, language, min_similarity)
        corpus = read_corpus(source, reading, [column] if column else [], label)
        say(corpus.description)
        labels = None if label is None else corpus.table.texts(label)
        if labels is not None and not 0 < (classes := len(set(labels) - {""})) <= MOST_CLASSES:
            raise InputError(f"column {label!r} has {classes:,} different values: give --label a column of classes")
        run.fit(model, corpus.texts)
        run.save_model(model, columns=corpus.columns if corpus.table.has_header else [], files=not corpus.columns)
        found = model.assign(corpus.texts)
        assert model.vocabulary is not None
        run.metrics.update(language=model.vocabulary.language, terms=model.n_features, threshold=model.threshold)
        say(f"{model.n_features:,} terms; stems and stop words: {model.vocabulary.language}")
        if model.stability:
            say(f"Halves of the corpus agree best on {len(model.names)} categories; --categories sets another number")
            run.metrics.update(stability=model.stability)
            run.save_figure("stability.png", stability_curve(model.stability, len(model.names)))
        _report(model, [corpus], [found], run)
        run.save_csv(CATEGORIES, tables.categories(model, corpus.texts, found))
        run.save_figure("keywords.png", keyword_bars(model.keywords(), model.names))
        if labels is not None:
            _score(labels, found, run)
        say(f"To rename the categories, edit the names in {CATEGORIES}: torchml apply reads them")
    return run.metrics


def apply(
    model: "TextCategorizer",
    notes: dict[str, Any],
    files: list[Path],
    run: Run,
    reading: Reading,
    model_path: Path,
    *,
    column: Annotated[str | None, typer.Option(help="Text: the column to read.")] = None,
    names: Annotated[Path | None, _option("Text: edited names.", f"{CATEGORIES} beside the model")] = None,
) -> None:
    from torchml.files.table import format_of
    from torchml.text.corpus import SUFFIXES, read_corpus, read_files, read_names
    from torchml.text.tables import keyword_lists

    if names or model_path.with_name(CATEGORIES).exists():
        model.names = read_names(names or model_path.with_name(CATEGORIES), model.names, keyword_lists(model))
    if notes.get("files") and not column and all(path.is_file() and format_of(path) in SUFFIXES for path in files):
        corpora = [read_files(files)]
    else:
        columns = [column] if column else [] if reading.use else notes.get("columns", [])
        corpora = [read_corpus(path, reading, columns) for path in files]
    for corpus in corpora:
        say(corpus.description)
    _report(model, corpora, [model.assign(corpus.texts) for corpus in corpora], run)


def demo(folder: Path) -> str:
    from importlib.resources import files

    briefs = folder / "model_written_briefs.csv"
    briefs.write_bytes((files("torchml.text") / briefs.name).read_bytes())
    metrics = command(briefs, Run(folder / "text"), categories=5)
    names = "; ".join(metrics["names"])
    return f"ICA sorted {metrics['documents']} invented, model-written crime briefs into: {names}."


def _report(model: "TextCategorizer", corpora: list["Corpus"], found: list["Assignments"], run: Run) -> None:
    import pandas as pd

    from torchml.text.tables import assignments

    frames = [assignments(*pair, model.names) for pair in zip(corpora, found, strict=True)]
    if len(frames) > 1:
        frames = [frame.assign(source_file=str(each.table.path)) for frame, each in zip(frames, corpora, strict=True)]
    frame = pd.concat(frames, ignore_index=True)
    run.save_csv("assignments.csv", frame)
    unassigned, *sizes = (int((frame["cluster"] == number).sum()) for number in range(-1, len(model.names)))
    wordless = int((frame["runner_up"] < 0).sum())
    run.metrics.update(documents=len(frame), categories=len(sizes), names=model.names, sizes=sizes)
    run.metrics.update(unassigned=unassigned, without_known_words=wordless)
    for number, (name, size) in enumerate(zip(model.names, sizes, strict=True)):
        say(f"{number:4}{size:9,}  {' '.join(name.split())}")
    say(f"{-1:4}{unassigned:9,}  unassigned" + (f" ({wordless:,} with no known word)" if wordless else ""))


def _score(labels: list[str], found: "Assignments", run: Run) -> None:
    from torchml.scores import Matching
    from torchml.text import tables

    rows = [row for row, label in enumerate(labels) if label]
    matching = Matching.of([labels[row] for row in rows], found.category[rows].cpu())
    for name, frame in {"confusion": tables.confusion(matching), "scores": tables.scores(matching)}.items():
        run.save_csv(f"{name}.csv", frame)
        say(frame.to_string(index=False, max_rows=30, max_cols=10, max_colwidth=30))
    run.metrics.update(macro_f1=matching.f1.mean(), accuracy=matching.accuracy)
    say(f"On {len(rows):,} labelled documents: macro-F1 {matching.f1.mean():.3f}, accuracy {matching.accuracy:.3f}")
