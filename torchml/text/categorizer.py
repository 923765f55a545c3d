"""Sorting documents into categories without labels (Abdali, Hashim and Al-Obaidi 2024)."""

import warnings
from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from torchml.checks import count, one_of
from torchml.data import Data
from torchml.errors import InputError
from torchml.ica.base import ICA
from torchml.learned import decode, empty, encode, frozen
from torchml.learner import Embedding, Learner, State, Steps, View
from torchml.text import centroids, components, search
from torchml.text.documents import Documents, Terms, distinct, texts_or_embeddings
from torchml.text.lsi import Matrix
from torchml.text.mixture import Mixture
from torchml.text.vocabulary import Vocabulary
from torchml.text.words import LANGUAGES

OPENING = 30  # words; texts that share them are shown as one


class Assignments(NamedTuple):
    """A value for each document. One that fits nothing has category -1, and the nearest as its runner-up."""

    category: Tensor
    score: Tensor  # the category's probability, or 0
    runner_up: Tensor  # -1 for a document with no known word
    runner_up_score: Tensor
    similarity: Tensor  # the cosine to the nearest centroid; unknown words count against it

    def typical(self, texts: Sequence[str], category: int, n: int = 3) -> list[int]:
        """The rows of the `n` documents that are most like a category. A repeated text stands once."""
        rows = (self.category == category).nonzero()[:, 0]
        chosen: dict[tuple[str, ...], int] = {}
        for row in rows[self.similarity[rows].argsort(descending=True, stable=True)].tolist():
            if len(chosen) == n:
                break
            chosen.setdefault(tuple(texts[row].lower().split()[:OPENING]), row)
        return list(chosen.values())


class TextCategorizer(Learner):
    """Term weights, a truncated SVD, ICA and a softmax: P(category | x) = softmax(x weights + bias).

    It is fitted on a list of strings, or on (documents, features) embeddings. Category 0 is the largest.

    Args:
        n_categories: By default, the number on which halves of the corpus agree best; see `stability`.
        method: The ICA, "fastica" or "natural-gradient".
        recipe: "refined" finds more components than categories, reduces them, and sharpens the rest as a
            `Mixture`. "paper" takes each component as a category, with the published weights and settings.
        language: Of the stems and stop words: "auto", "none", or the name of a Snowball stemmer.
        min_similarity: A document of the usual length that is less like every category than this is
            unassigned; a shorter one needs less. By default, it is set from the training documents.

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
    ) -> None:
        super().__init__()
        self.n_categories = count("n_categories", n_categories, at_least=2)
        self.method = one_of("method", method, components.METHODS)
        self.recipe = one_of("recipe", recipe, components.SETTINGS)
        self.language = one_of("language", language, LANGUAGES)
        if min_similarity is not None and not 0 <= min_similarity <= 1:
            raise InputError(f"min_similarity must be between 0 and 1, not {min_similarity!r}")
        self.min_similarity = min_similarity
        self.terms = Terms(language, "frequency" if recipe == "paper" else "tf-idf")
        self.weights, self.bias = frozen(), frozen()
        self.centroids = empty()  # (terms, categories), of unit length
        self.threshold, self.usual_breadth = empty(), empty()
        self.stored_names = empty(torch.uint8)
        self.stored_stability = empty(torch.uint8)

    @property
    def n_features(self) -> int:
        return len(self.weights) and (len(self.terms.mean) or len(self.weights))

    @property
    def vocabulary(self) -> Vocabulary | None:
        """None for a model of embeddings."""
        return self.terms.vocabulary

    @property
    def stability(self) -> dict[int, float]:
        """For each number of categories that was tried, how well halves of the corpus agreed, up to 1."""
        return dict(decode(self.stored_stability) or [])

    @property
    def names(self) -> list[str]:
        """The categories' first keywords, until other names are assigned."""
        self.check()
        return decode(self.stored_names)

    @names.setter
    def names(self, names: Sequence[str]) -> None:
        self.check()
        if isinstance(names, str) or len(names) != len(self.bias):
            raise InputError(f"give a list of {len(self.bias)} names, one for each category, not {names!r:.60}")
        self.keep(stored_names=encode([str(name) for name in names]))

    def forward(self, x: Tensor) -> Tensor:
        """The probabilities of the categories, from embeddings or from the vocabulary's term weights."""
        self.check(x)
        return self._probabilities(self.terms(x)[0] if len(self.terms.mean) else x)

    def _probabilities(self, x: Matrix) -> Tensor:
        return (x @ self.weights + self.bias).softmax(-1)

    def predict(self, texts: Any) -> Tensor:
        """Each document's category, or -1."""
        return self.assign(texts).category

    @torch.no_grad()
    def assign(self, texts: Any) -> Assignments:
        self.check()
        data = self.read(texts)
        x, known = self.terms(data[:])
        scores, best = self._probabilities(x).topk(2)
        similarity = centroids.cosines(x, self.centroids).amax(1) * known
        needed = self.threshold * centroids.leniency(centroids.breadth(x, known), self.usual_breadth)
        fits = (known > 0) & (similarity >= needed)
        found = (
            best[:, 0].where(fits, -1),
            scores[:, 0] * fits,
            best[:, 1].where(fits, best[:, 0]).where(known > 0, -1),
            scores[:, 1].where(fits, scores[:, 0]) * (known > 0),
            similarity,
        )
        return Assignments(*(values.to(data.device) for values in found))

    def keywords(self, n: int = 10) -> list[dict[str, float]]:
        """Each category's most telling words, with their weights. A model of embeddings has none."""
        self.check()
        if (vocabulary := self.vocabulary) is None:
            return [{} for _ in self.bias]
        weights, terms = centroids.salience(self.centroids).T.topk(min(n, len(self.weights)))
        return [
            {vocabulary.words[term]: weight for term, weight in zip(*row, strict=True) if weight > 0}
            for row in zip(terms.tolist(), weights.tolist(), strict=True)
        ]

    def read(self, inputs: Any) -> Data:
        if not isinstance(inputs, Data):
            inputs = texts_or_embeddings(inputs)
            inputs = Data.of_items(inputs) if isinstance(inputs, list) else inputs
        is_text = isinstance(inputs, Data) and isinstance(inputs[:0], list)
        if self.fitted and is_text == bool(len(self.terms.mean)):
            raise InputError(f"the model was fitted on {'embeddings' if is_text else 'texts'}: give it those")
        return inputs if is_text else super().read(inputs)

    def steps(self, data: Data, state: State) -> Steps:
        documents = distinct(data[:])
        if self.fitted and not state and self.recipe == "refined":
            state.update(start=self._probabilities(self.terms(documents)[0]), names=self.names)
        self.keep(weights=torch.empty(0))  # they would not go with the new terms
        # A fit takes seconds, so a restart repeats it and passes over the steps that were reported.
        for report in islice(self._fit(documents, data, state), state.setdefault("steps", 0), None):
            state["steps"] += 1
            yield report

    def _fit(self, documents: Documents, data: Data, state: State) -> Steps:
        x, known = self.terms.start(documents)
        rows = known.nonzero()[:, 0]
        x, known = (x, known) if len(rows) == len(x) else (x[rows], known[rows])
        size = self.n_categories or 2
        search.require_documents(len(x), size)
        yield {}
        if "start" in state:
            start = state["start"][rows]
            weights, bias = yield from search.settle(Mixture(x, start), start)
        else:
            if self.n_categories is None:
                stability = components.stabilities(x, data.generator(1))
                self.keep(stored_stability=encode(list(stability.items())))
                size = components.suggest(stability)
            separate = partial(self.separate, seed=data.seed)
            weights, bias = yield from search.find(x, size, self.recipe, separate, data.generator(0))
        self._calibrate(x, known, weights, bias)
        found = self.predict(data)
        sizes = found[found >= 0].bincount(minlength=len(bias))
        if not sizes.all():
            warnings.warn(f"only {sizes.count_nonzero()} of the {len(bias)} categories have documents", stacklevel=1)
        if "start" not in state:
            order = sizes.argsort(descending=True, stable=True)
            self.keep(weights=weights[:, order], bias=bias[order], centroids=self.centroids[:, order])
        named = [", ".join(words) or f"category {number}" for number, words in enumerate(self.keywords(3))]
        self.names = state.get("names", named)

    def _calibrate(self, x: Matrix, known: Tensor, weights: Tensor, bias: Tensor) -> None:
        """Keep a classifier, with what tells whether a document fits any of its categories."""
        centres, similarity = centroids.of(x, one_hot((x @ weights + bias).argmax(1), len(bias)).to(x.dtype))
        breadth = centroids.breadth(x, known)
        threshold = centroids.threshold(similarity * known / centroids.leniency(breadth, breadth.median()))
        self.keep(weights=weights, bias=bias, centroids=centres, usual_breadth=breadth.median())
        self.keep(threshold=threshold if self.min_similarity is None else self.min_similarity)

    def separate(self, points: Tensor, seed: int) -> ICA:
        """The ICA step, on documents' coordinates along the singular directions."""
        return components.separate(points, seed, self.method, self.recipe)

    def views(self, data: Data) -> dict[str, View]:
        sample = data[data.draw(2000)]
        names = [*self.names, "unassigned"]
        labels = [names[category] for category in self.predict(sample).tolist()]
        points = centroids.cosines(self.terms(sample)[0], self.centroids)
        if isinstance(sample, Tensor):
            return {"documents": Embedding(points, labels)}
        keywords = self.keywords()
        return {
            "keywords": "\n".join(f"{number}: {', '.join(words)}" for number, words in enumerate(keywords)),
            "documents": Embedding(points, [f"[{a}] {b[:80]}" for a, b in zip(labels, sample, strict=True)]),
        }
