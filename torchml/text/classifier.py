"""The fitted categories: a linear classifier, and the centroids that tell whether a document fits at all."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from torchml.learned import Learned, empty, frozen
from torchml.text.documents import Documents, Linear
from torchml.text.lsi import Matrix, SparseMatrix
from torchml.text.mixture import TINY, cosines_without_self, winners

OUTLIERS = 0.005  # the share of new documents, of the kind that was fitted, that may be left unassigned
BOUNDS = (0.3, 0.5)  # of the threshold for words, as shares of the median similarity
LENIENCY = 0.75  # a document's cosines grow as about this power of its breadth
OPENING = 30  # words; texts that share them are shown as one


class Assignments(NamedTuple):
    """A value for each document.

    Attributes:
        category: A position in the model's `names`, or -1 for a document that fits none.
        score: The estimated probability that the category is right, or 0.
        runner_up: The next best category, or the nearest for a document that fits none. -1 if it has no known word.
        runner_up_score: The same probability for the runner-up.
        similarity: The cosine to the nearest category's centre. Unknown words count against it.
    """

    category: Tensor
    score: Tensor
    runner_up: Tensor
    runner_up_score: Tensor
    similarity: Tensor

    def typical(self, texts: Sequence[str], category: int, n: int = 3) -> list[int]:
        """The rows of the `n` documents that are most like a category. A repeated text stands once."""
        rows = (self.category == category).nonzero()[:, 0]
        ranked = rows[self.similarity[rows].argsort(descending=True, stable=True)]
        chosen: dict[tuple[str, ...], int] = {}
        for row in ranked.tolist():
            if len(chosen) == n:
                break
            chosen.setdefault(tuple(texts[row].lower().split()[:OPENING]), row)
        return list(chosen.values())


class Classifier(Learned):
    """P(topic | x) = softmax(x weights + bias). A category is one topic or several, and a topic may be of none.

    Attributes:
        weights: (terms + dimensions, topics).
        centroids: Of the same shape, with unit length in either part.
        membership: (topics, categories), with a 1 where a topic is of a category.
        threshold: The similarity below which a document of `usual_breadth` fits nothing.
    """

    def __init__(self) -> None:
        super().__init__()
        self.weights = frozen()
        self.bias = frozen()
        self.centroids = empty()
        self.membership = empty()
        self.threshold = empty()
        self.usual_breadth = empty()

    def start(self, documents: Documents, linear: Linear, membership: Tensor) -> None:
        """Keep a classifier, and learn from its training documents how well one usually fits."""
        members = winners(linear(documents))
        documents = documents.as_they_came()
        centroids = [normalize(part.T @ (members / _lengths(part)), dim=0) for part in documents.parts]
        self.keep(weights=linear.weights, bias=linear.bias, membership=membership, centroids=torch.cat(centroids))

        breadth = _breadth(documents)
        self.keep(usual_breadth=breadth.quantile(0.5))
        cosines = cosines_without_self(documents.main, members, _lengths(documents.main))  # as for new documents
        similarity = cosines.amax(1) * documents.known / self._leniency(breadth)
        lowest, median = similarity.quantile(similarity.new_tensor([OUTLIERS, 0.5]), interpolation="lower")
        if documents.has_meanings:
            unrelated = cosines.amin(1).quantile(0.5).relu()  # some encoders give even those a high cosine
            self.keep(threshold=lowest.minimum((unrelated + median) / 2))
        else:
            self.keep(threshold=lowest.clamp(BOUNDS[0] * median, BOUNDS[1] * median))

    def topics(self, documents: Documents) -> Tensor:
        return (documents @ self.weights + self.bias).softmax(-1)

    def forward(self, documents: Documents) -> Tensor:
        """The categories' probabilities. What they lack of 1 is that of the topics that are of none."""
        return self.topics(documents) @ self.membership

    def cosines(self, documents: Documents) -> Tensor:
        """(documents, topics)."""
        x = documents.as_they_came().main
        return x @ documents.of_main(self.centroids) / _lengths(x)

    def assign(self, documents: Documents) -> Assignments:
        topics = self.topics(documents)
        size = self.membership.shape[1]
        scores, best = pad(topics @ self.membership, (0, 1), value=-1).topk(2)  # a lone category has no runner-up
        first, second = best.where(best < size, -1).unbind(1)
        first_score, second_score = scores.relu().unbind(1)
        of_none = topics.masked_fill(self.membership.any(1), 0).amax(1)

        similarity = self.cosines(documents).amax(1) * documents.known
        is_readable = documents.known > 0
        is_similar = similarity >= self.threshold * self._leniency(_breadth(documents))
        fits = is_readable & (is_similar | (self.threshold == 0)) & (first_score >= of_none)
        return Assignments(
            category=first.where(fits, -1),
            score=first_score.where(fits, 0),
            runner_up=second.where(fits, first).where(is_readable, -1),
            runner_up_score=second_score.where(fits, first_score).where(is_readable, 0),
            similarity=similarity,
        )

    def salience(self, n_terms: int) -> Tensor:
        """(terms, categories): c log(c / the mean of c), high for terms that are both common and particular."""
        of_topics = self.centroids[:n_terms]
        of_categories = normalize(of_topics @ self.membership, dim=0)
        of_others = of_topics[:, ~self.membership.any(1)]
        usual = torch.cat([of_categories, of_others], dim=1).mean(1, keepdim=True)
        return of_categories.xlogy(of_categories / usual.clamp(min=TINY))

    def _leniency(self, breadth: Tensor) -> Tensor:
        """The share of the threshold that a document must reach: a headline has a lower cosine than its article."""
        return (breadth / self.usual_breadth).clamp(1e-3, 1) ** LENIENCY


def _breadth(documents: Documents) -> Tensor:
    """About the root of each document's number of terms, known or not. Meanings are all equally broad."""
    if documents.has_meanings:
        return torch.ones_like(documents.known)
    words = documents.words
    return words.sum(1) / _lengths(words)[:, 0] / documents.known.clamp(min=1e-6)


def _lengths(x: Matrix) -> Tensor:
    lengths = x.lengths if isinstance(x, SparseMatrix) else x.norm(dim=1)
    return lengths.clamp(min=TINY)[:, None]
