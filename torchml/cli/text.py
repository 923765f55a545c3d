"""`torchml text`: sort documents into named categories."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

import torchml.files
from torchml import reports
from torchml.cli.options import Validation
from torchml.cli.run import Run
from torchml.cli.terminal import say
from torchml.errors import InputError, MissingEncoderError
from torchml.files.options import DEFAULT, Reading

CATEGORIES = "categories.csv"
MOST_CLASSES = 1000
COMMAS = re.compile("[,\N{FULLWIDTH COMMA}\N{IDEOGRAPHIC COMMA}]")  # a Chinese or Japanese keyboard gives the last two


def _option(help: str, default: str | bool = True, **settings: Any) -> Any:
    return typer.Option(help=help, show_default=default, **settings)


def command(
    source: Annotated[Path, typer.Argument(help="A table, JSON Lines, a message on each line, or a folder of texts.")],
    run: Run,
    reading: Reading = DEFAULT,
    column: Annotated[str | None, _option("The text's column, or several: A,B.", "the one with most text")] = None,
    categories: Annotated[
        str | None,
        _option("How many, or your own names with any seed words: sport,money=bank loan", "the most stable number"),
    ] = None,
    names: Annotated[Path | None, _option("Your own categories from a table with the columns name,keywords.")] = None,
    examples: Annotated[str | None, _option("A column that names the category of a few rows, to learn from.")] = None,
    encoder: Annotated[
        str | None, _option("For short texts: a sentence-transformers model, such as all-MiniLM-L6-v2.")
    ] = None,
    label: Annotated[str | None, _option("A column of known classes to score against; for files, folder.")] = None,
    language: Annotated[str, _option("Of the stems and stop words: auto, none, english, german, ...")] = "auto",
    method: Annotated[str, _option("fastica or natural-gradient.")] = "fastica",
    recipe: Annotated[str, _option("refined, or paper for the published settings.")] = "refined",
    min_similarity: Annotated[float | None, _option("Below it a document is unassigned.", "from the data")] = None,
    validation: Validation = None,
) -> dict[str, Any]:
    """Sort documents into categories: those that it finds, or your own."""
    with run.start("text"):
        size, own = _categories(categories, names)
        not_text = [name for name in (label, examples) if name is not None]
        corpus = torchml.files.read_corpus(source, reading, [column] if column else [], not_text)
        say(corpus.description)
        classes = _classes(corpus, label, "--label")
        labelled = _classes(corpus, examples, "--examples")
        if labelled and not own:
            own = {name: [] for name in sorted(set(labelled) - {""})}

        model = torchml.TextCategorizer(size, method, recipe, language, min_similarity, encoder, own)
        columns = corpus.columns if corpus.table.has_header else []
        left_out = torchml.files.read_corpus(validation, DEFAULT.after(reading), columns).texts if validation else None
        run.fit(model, corpus.texts, left_out, labels=labelled)
        run.save_model(model, columns=columns, files=not corpus.columns)
        run.write(reports.text_report(model, corpus, classes))
        if model.stability:
            say("For another number of categories, or your own names, give --categories")
        say(f"To rename or join categories, edit the names in {CATEGORIES}: torchml apply reads them")
    return run.metrics


def apply(
    model: "torchml.TextCategorizer",
    notes: dict[str, Any],
    files: list[Path],
    run: Run,
    reading: Reading,
    model_path: Path,
    *,
    column: Annotated[str | None, typer.Option(help="Text: the column to read.")] = None,
    names: Annotated[Path | None, _option("Text: edited names.", f"{CATEGORIES} beside the model")] = None,
    encoder: Annotated[str | None, _option("Text: the model's encoder, to download, or its folder.")] = None,
) -> None:
    if encoder:
        model.fetch_encoder(encoder)
    edited = names or model_path.with_name(CATEGORIES)
    if names or edited.exists():
        model.names = torchml.files.read_names(edited, model.names, reports.keyword_lists(model))
    if notes.get("files") and not column and all(map(torchml.files.is_document, files)):
        corpora = [torchml.files.read_documents(files, reading)]
    else:
        columns, trained_on = [column] if column else [], notes.get("columns", [])
        corpora = [torchml.files.read_corpus(path, reading, columns, trained_on=trained_on) for path in files]
    for corpus in corpora:
        say(corpus.description)
    try:
        run.write(reports.assignments_report(model, *corpora))
    except MissingEncoderError as error:
        remedy = "to download it give that name with --encoder, or give its folder"
        raise InputError(f"the model needs the encoder {model.encoder}, which is not here: {remedy}") from error


def _categories(option: str | None, file: Path | None) -> tuple[int | None, dict[str, list[str]] | None]:
    """The number of categories, or the user's own names with their seed words."""
    if file and option:
        raise InputError("give the categories with --categories or with --names, not both")
    if file:
        return None, torchml.files.read_categories(file)
    if option is None:
        return None, None
    if option.strip().isdecimal() and int(option) >= 2:
        return int(option), None
    seeds: dict[str, list[str]] = {}
    for entry in filter(str.strip, COMMAS.split(option)):
        name, _, words = entry.partition("=")
        seeds.setdefault(name.strip(), []).extend(words.split())
    if len(seeds) < 2:
        raise InputError(f"--categories takes a number from 2, or several names with commas between, not {option!r}")
    return None, seeds


def _classes(corpus: "torchml.files.Corpus", column: str | None, flag: str) -> list[str] | None:
    if column is None:
        return None
    classes = corpus.table.classes(column)
    n_classes = len(set(classes) - {""})
    if not 0 < n_classes <= MOST_CLASSES:
        raise InputError(f"column {column!r} has {n_classes:,} different values: give {flag} a column of classes")
    return classes
