import numpy as np
import pandas as pd
import pytest
import torch

import torchml
from tests.harness import assert_same_state
from tests.text.corpora import topics
from torchml import TextCategorizer

TEXTS, LABELS = topics([60, 50, 40, 50])  # only a third of a class's documents have any one of its words
NAMES = ["c2w0", "c0w0", "c3w0", "c1w0"]
POSITIONS = np.array([1, 3, 0, 2])


def test_names_alone_give_their_positions(tmp_path):
    model = torchml.fit(TextCategorizer(categories=NAMES), TEXTS)
    assert model.names == NAMES and (model.predict(TEXTS).numpy() == POSITIONS[LABELS]).all()
    torchml.save(model, tmp_path / "model")
    new, labels = topics([5] * 4, seed=1)
    assert (torchml.load(tmp_path / "model").predict(new).numpy() == POSITIONS[labels]).all()
    assert (torchml.fit(model, new * 2 + TEXTS[::3], warm_start=True).predict(new).numpy() == POSITIONS[labels]).all()


def test_what_fits_no_name_stays_unassigned():
    found = torchml.fit(TextCategorizer(categories={"b": ["c1w3"], "a": "c0w1 c0w2"}), TEXTS).assign(TEXTS)
    assert (found.category.numpy() == np.array([1, 0, -1, -1])[LABELS]).mean() > 0.97
    assert (found.score[found.category < 0] == 0).all() and (found.runner_up >= 0).all()


def test_a_few_labelled_rows_in_any_form_and_order():
    positions = np.where(np.arange(len(TEXTS)) % 20 == 0, LABELS, -1)
    names = [None if position < 0 else "WXYZ"[position] for position in positions]
    model = torchml.fit(TextCategorizer(categories=list("wxyz")), TEXTS, labels=positions)
    assert (model.predict(TEXTS).numpy() == LABELS).all()
    for labels in (names, pd.Series(names), [name or np.nan for name in names], [name or "" for name in names]):
        assert_same_state(torchml.fit(model.unfitted(), TEXTS[::-1], labels=labels[::-1]), model)
    with pytest.raises(ValueError, match="'q' is none of the categories"):
        torchml.fit(model, TEXTS, labels=["q", *names[1:]])


def test_labelled_rows_serve_for_embeddings_too():
    x = 4 * torch.eye(8)[LABELS] + torch.randn(len(LABELS), 8, generator=torch.Generator().manual_seed(0)) / 2
    labels = np.where(np.arange(len(x)) % 20 == 0, LABELS, -1)
    assert (torchml.fit(TextCategorizer(categories=list("wxyz")), x, labels=labels).predict(x).numpy() == LABELS).all()


def test_a_name_that_no_document_has_is_reported_and_stays_empty():
    with pytest.warns(UserWarning, match="points to 'tin'"):
        model = torchml.fit(TextCategorizer(categories=[*NAMES, "tin"]), TEXTS)
    assert (model.predict(TEXTS).numpy() == POSITIONS[LABELS]).all()
    with pytest.raises(ValueError, match="give seed words"):
        torchml.fit(TextCategorizer(categories=["tin", "lead"]), TEXTS)


def test_a_name_that_few_documents_have_is_reported():
    texts = [f"{text} misc" if row < 3 else text for row, text in enumerate(TEXTS)]
    with pytest.warns(UserWarning, match="the words of 'misc' are rare"):
        torchml.fit(TextCategorizer(categories=["misc", "c1w0", "c2w0", "c3w0"]), texts)


def test_names_that_are_the_same_become_one():
    model = TextCategorizer(categories={"Sport": ["goal"], "news": None, "sport": ["match"]})
    assert model.categories == {"Sport": ["goal", "match"], "news": []}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"categories": 5}, "n_categories"),
        ({"categories": "a,b"}, "list of names"),
        ({"categories": ["a", "A"]}, "two different"),
        ({"categories": ["a", " "]}, "blank"),
        ({"categories": {"a": [1], "b": []}}, "seed words"),
        ({"categories": ["a", "b"], "n_categories": 3}, "2 are named"),
        ({"categories": ["a", "b"], "recipe": "paper"}, "refined"),
        ({"encoder": 3}, "name or folder"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        TextCategorizer(**arguments)
