"""Sorting documents into categories (Abdali, Hashim and Al-Obaidi 2024)."""

import os
import warnings
from collections.abc import Generator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from torchml import modes
from torchml.checks import count, one_of
from torchml.data import Data
from torchml.errors import InputError
from torchml.ica.base import ICA
from torchml.learned import decode, empty, encode
from torchml.learner import Embedding, Learner, State, Steps, View
from torchml.text import calibration, components, format1, inputs, phrases, search, seeds, stability
from torchml.text.classifier import Assignments, Classifier
from torchml.text.documents import Documents
from torchml.text.mixture import Mixture, winners
from torchml.text.terms import Terms
from torchml.text.vocabulary import Vocabulary
from torchml.text.words import LANGUAGES

NAME_WORDS = 3
SHOWN_DOCUMENTS = 2000  # in TensorBoard's projector


class TextCategorizer(Learner):
    """Sorts documents into categories: those that it finds, or your own.

    It is fitted on a list of strings, or on (documents, features) embeddings. Term weights, a truncated SVD and ICA
    give one linear classifier, `P(category | x) = softmax(x @ weights + bias)`.

    Args:
        n_categories: How many to find; category 0 is the largest. By default, the number on which halves of the
            corpus agree best: see `stability`.
        method: The ICA, "fastica" or "natural-gradient".
        recipe: "refined" finds more components than categories, reduces them, and sharpens the rest as a
            `Mixture`. "paper" takes each component as a category, with the published weights and settings.
        language: Of the stems and stop words: "auto", "none", or the name of a Snowball stemmer.
        min_similarity: A document of the usual length that is less like every category than this is
            unassigned; a shorter one needs less. By default, it is set from the training documents.
        encoder: A sentence-transformers model, by its name or folder, whose embeddings are used beside the words.
        categories: Your own, in place of `n_categories`: a list of names, or a dict of names and their seed words.
            `fit` then takes `labels` too: a name for a few of the rows, and None for the rest.

    >>> import torchml
    >>> texts = ["Rain and wind", "More rain, more wind", "Rains ease", "A late goal", "Two goals, late on"]
    >>> model = torchml.fit(TextCategorizer(2), texts)
    >>> model.predict(["Is it raining?", "What a goal!", "The price of tin"])
    tensor([ 0,  1, -1])
    """

    splits = False

    def __init__(
        self,
        n_categories: int | None = None,
        method: str = "fastica",
        recipe: str = "refined",
        language: str = "auto",
        min_similarity: float | None = None,
        encoder: str | os.PathLike[str] | None = None,
        categories: inputs.Categories | None = None,
    ) -> None:
        super().__init__()
        self.n_categories = count("n_categories", n_categories, at_least=2)
        self.method = one_of("method", method, components.METHODS)
        self.recipe = one_of("recipe", recipe, components.SETTINGS)
        self.language = one_of("language", language, LANGUAGES)
        self.min_similarity = inputs.checked_similarity(min_similarity)
        self.encoder = inputs.checked_encoder(encoder)
        self.categories = inputs.checked_categories(categories)
        if self.categories and recipe == "paper":
            raise InputError("the paper's recipe cannot take your own categories: use the refined one")
        if self.categories and self.n_categories not in (None, len(self.categories)):
            raise InputError(f"n_categories is {n_categories}, but {len(self.categories)} are named: leave it out")
        self.takes_labels = self.categories is not None
        self.warm_starts = recipe != "paper"
        self.terms = Terms(language, "frequency" if recipe == "paper" else "tf-idf", self.encoder)
        self.classifier = Classifier()
        self.stored_names = empty(torch.uint8)
        self.stored_stability = empty(torch.uint8)

    @property
    def n_features(self) -> int:
        """The terms of the vocabulary and the dimensions of the embeddings."""
        n_weights = len(self.classifier.weights)
        return n_weights if self.terms.takes_texts else min(n_weights, len(self.terms.mean))

    @property
    def vocabulary(self) -> Vocabulary | None:
        """The terms of the training texts, or None for a model of embeddings."""
        return self.terms.vocabulary

    @property
    def stability(self) -> dict[int, float]:
        """For each number of categories that was tried, how well halves of the corpus agreed, up to 1."""
        return dict(decode(self.stored_stability) or [])

    @property
    def names(self) -> list[str]:
        """The categories' names: your own, or their first keywords.

        Assign a list to rename them. Categories that are given the same name become one.
        """
        self.check()
        return decode(self.stored_names)

    @names.setter
    def names(self, names: Sequence[str]) -> None:
        size = len(self.names)
        if isinstance(names, str) or len(names) != size:
            raise InputError(f"give a list of {size} names, one for each category, not {names!r:.60}")
        different, positions = inputs.merged([str(name) for name in names])
        membership = self.classifier.membership
        self.classifier.keep(membership=membership @ one_hot(torch.tensor(positions)).to(membership))
        self.keep(stored_names=encode(different))

    def fetch_encoder(self, name: str | os.PathLike[str] | None = None) -> None:
        """Download a loaded model's encoder, or take the same encoder from another `name` or folder."""
        if self.terms.encoder is None:
            raise InputError("the model was fitted without an encoder, so it takes none: fit a new one")
        self.terms.encoder.fetch(name)
        self.encoder = self.terms.encoder.name

    def forward(self, x: Tensor) -> Tensor:
        """The probabilities of the categories, from term weights, embeddings, or the two side by side."""
        self.check(x)
        words, embeddings = x.split([self.n_features - len(self.terms.mean), len(self.terms.mean)], dim=-1)
        return self.classifier(format1.as_classified(self.terms.documents(words, embeddings), self.classifier.weights))

    def predict(self, texts: Any) -> Tensor:
        """Each document's category as a position in `names`, or -1 if it fits none."""
        return self.assign(texts).category

    def assign(self, texts: Any) -> Assignments:
        """Each document's category and runner-up, their scores, and how like the nearest category it is."""
        self.check()
        with torch.no_grad(), modes.full_precision():
            data = self.read(texts)
            found = self.classifier.assign(self._documents(data[:]))
        return Assignments(*(values.to(data.device) for values in found))

    def keywords(self, n: int = 10) -> list[dict[str, float]]:
        """Each category's most telling words, with their weights. A model of embeddings has none."""
        self.check()
        words = self.vocabulary.words if self.vocabulary else []
        return [phrases.keywords(salience, words, n) for salience in self.classifier.salience(len(words)).T]

    def read(self, given: Any) -> Data:
        if not isinstance(given, Data):
            given = inputs.texts_or_embeddings(given)
            given = Data.of_items(given) if isinstance(given, list) else given
        is_text = isinstance(given, Data) and isinstance(given[:0], list)
        if self.fitted and is_text != self.terms.takes_texts:
            raise InputError(f"the model was fitted on {'embeddings' if is_text else 'texts'}: give it those")
        if self.encoder and not is_text:
            raise InputError("an encoder takes texts: give those, or leave it out for embeddings of your own")
        return given if is_text else super().read(given)

    def steps(self, data: Data, state: State) -> Steps:
        state.setdefault("warm", self.fitted and not state)
        given, positions = inputs.distinct(data[:])
        embeddings = yield from self._encode(given, state)
        if state["warm"] and "start" not in state:
            start = winners(self.classifier.topics(self._documents(given, embeddings)))
            state.update(start=start, names=self.names)
        self.classifier.keep(weights=torch.empty(0))  # they would not go with the new terms
        documents = self.terms.start(given, embeddings)
        # The rest takes seconds, so a restart repeats it and passes over the steps that were reported.
        steps = self._fit(documents, positions, data, state)
        for report in islice(steps, state.setdefault("steps", 0), None):
            state["steps"] += 1
            yield report
        if isinstance(given, list) and self.vocabulary:
            salience = self.classifier.salience(len(self.vocabulary.words))
            words = phrases.shown(self.vocabulary, salience, given)
            if words != self.vocabulary.words:
                self.terms.keep_vocabulary(replace(self.vocabulary, words=words))
        self.keep(stored_names=encode(state.get("names") or list(self.categories or self._first_keywords())))

    def separate(self, points: Tensor, seed: int) -> ICA:
        """The ICA step, on documents' coordinates along the singular directions."""
        return components.separate(points, seed, self.method, self.recipe)

    def measures(self, data: Data) -> dict[str, float]:
        found = self.assign(data)
        return {
            "score": float(found.score.mean()),
            "similarity": float(found.similarity.mean()),
            "share_unassigned": float((found.category < 0).float().mean()),
        }

    def views(self, data: Data) -> dict[str, View]:
        if not (self.fitted and len(self.stored_names)):
            return {}
        sample = data[data.draw(SHOWN_DOCUMENTS)]
        documents = self._documents(sample)
        names = [*self.names, "unassigned"]
        labels = [names[category] for category in self.classifier.assign(documents).category.tolist()]
        points = self.classifier.cosines(documents)
        if isinstance(sample, Tensor):
            return {"documents": Embedding(points, labels)}
        lines = [f"{number}: {', '.join(words)}" for number, words in enumerate(self.keywords())]
        labels = [f"[{name}] {text[:80]}" for name, text in zip(labels, sample, strict=True)]
        return {"keywords": "\n".join(lines), "documents": Embedding(points, labels)}

    def migrate(self, tensors: dict[str, Tensor]) -> None:
        format1.migrate(tensors)

    def _documents(self, given: inputs.Given, embeddings: Tensor | None = None) -> Documents:
        return format1.as_classified(self.terms(given, embeddings), self.classifier.weights)

    def _encode(self, given: inputs.Given, state: State) -> Generator[dict[str, float], None, Tensor | None]:
        encoder = self.terms.encoder
        if encoder is None or isinstance(given, Tensor):
            return None
        encoder.fetch()
        yield from encoder.steps(given, state.setdefault("encoding", {}))
        return state["encoding"]["embeddings"]

    def _fit(self, documents: Documents, positions: Tensor, data: Data, state: State) -> Steps:
        """`positions` has the place of each row of `data` among the distinct `documents`."""
        (rows,) = documents.known.nonzero(as_tuple=True)
        readable = documents if len(rows) == len(documents) else documents[rows]
        search.require_documents(len(readable), self.n_categories or 2)
        towards = None
        if self.categories:
            examples = seeds.Examples.of(data.labels, list(self.categories), positions)
            towards = seeds.directions(self.terms, documents, self.categories, examples)
        yield {}

        if "start" in state:
            membership = self.classifier.membership
            prior = None if towards is None else seeds.pull(readable, towards, len(membership))
            start = state["start"][rows]
            linear = yield from search.settle(Mixture(readable, start, prior), start)
        else:
            linear = yield from self._search(readable, towards, data)
            membership = torch.eye(len(linear.bias), len(self.categories or linear.bias))
        if self.recipe == "refined":
            n_named = len(self.categories) if self.categories else None
            linear = calibration.calibrated(readable, linear, n_named)
        self.classifier.start(readable, linear, membership)
        if self.min_similarity is not None:
            self.classifier.keep(threshold=self.min_similarity)

        found = self.classifier.assign(documents).category[positions]
        sizes = found[found >= 0].bincount(minlength=membership.shape[1])
        if not self.categories and not sizes.all():
            warnings.warn(f"only {sizes.count_nonzero()} of the {len(sizes)} categories have documents", stacklevel=1)
        if not self.categories and "start" not in state:
            self.classifier.keep(membership=self.classifier.membership[:, sizes.argsort(descending=True, stable=True)])

    def _search(self, documents: Documents, towards: Tensor | None, data: Data) -> search.Search:
        separate = partial(self.separate, seed=data.seed)
        if self.categories and towards is not None:
            return seeds.grow(documents, towards, list(self.categories), separate, data.generator(0))
        size = self.n_categories
        if size is None:
            agreements = stability.stabilities(documents.main, data.generator(1))
            self.keep(stored_stability=encode(list(agreements.items())))
            size = stability.suggest(agreements)
        find = search.as_published if self.recipe == "paper" else search.refined
        return find(documents, size, separate, data.generator(0))

    def _first_keywords(self) -> list[str]:
        """Names that all differ, or `names = names` would join categories."""
        names: list[str] = []
        for number, keywords in enumerate(self.keywords()):
            words = sorted(keywords, key=lambda word: len(word) == 1)  # a lone Chinese character says little
            name = ", ".join(words[:NAME_WORDS]) or f"category {number}"
            names.append(f"{name} ({number})" if name in names else name)
        return names
