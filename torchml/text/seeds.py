"""The user's own categories, grown from their names, seed words and examples.

Small groups of documents that no seed points to become further categories, which stand for "none of them".
"""

import math
import warnings
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot, pad

from torchml.errors import InputError
from torchml.text import reduction, search
from torchml.text.documents import Documents, Linear
from torchml.text.inputs import Categories, example_categories
from torchml.text.mixture import TINY, Mixture, softmax, winners
from torchml.text.terms import Terms

WORD_PULL = 30.0  # what a cosine of 1 to a category's seeds adds to a document's score
MEANING_PULL = 20.0
CLAIM = 0.3  # a group is of a category if it stands out for it by this share of what the best group does
HANDICAP = 2.0  # in the scores of the other topics, so that a document in doubt goes to a named category
UNNAMED = 1  # as if there were this many more categories, or two would be each other's opposites
RARE = 0.15  # of a category's documents: if fewer have a word of its seeds, those hardly say what it is about
FEWEST_TOPICS = 8  # that the corpus is searched for, however few are named


class Examples(NamedTuple):
    rows: Tensor
    categories: Tensor

    @classmethod
    def of(cls, labels: np.ndarray | None, names: list[str], positions: Tensor) -> "Examples":
        """The rows that have `labels`, by their `positions` among the distinct documents."""
        categories = (
            torch.full_like(positions, -1) if labels is None else example_categories(labels, names).to(positions)
        )
        pairs = torch.stack([positions, categories], dim=1)[categories >= 0]
        return cls(*pairs.unique(dim=0).unbind(1))  # so that neither repeats nor their order count


def directions(terms: Terms, documents: Documents, categories: Categories, examples: Examples) -> Tensor:
    """(terms + dimensions, categories): where each category's seeds point, at unit length in each part."""
    size = len(categories)
    seeds = categories if isinstance(categories, Mapping) else dict.fromkeys(categories, ())
    labelled = documents[examples.rows]
    members = one_hot(examples.categories, size).to(documents.known)
    sources = [(labelled, members)] if len(labelled) else []
    if terms.takes_texts:
        phrases = [" ".join([name.replace("_", " "), *words]) for name, words in seeds.items()]
        sources.append((terms(phrases), torch.eye(size).to(members)))

    parts = []
    for position, part in enumerate(documents.parts):
        summed = documents.known.new_zeros(part.shape[1], size)
        for source, owners in sources:
            summed += normalize(source.parts[position].T @ owners, dim=0)
        parts.append(normalize(summed, dim=0))
    if documents.has_meanings:
        parts[-1] = _contrasted(parts[-1])
    return torch.cat(parts)


def _contrasted(meanings: Tensor) -> Tensor:
    """Less what they have in common: beside "sports", "world" is not about world cups."""
    has_seeds = meanings.any(0)
    common = meanings.sum(1, keepdim=True) / (has_seeds.sum() + UNNAMED)
    return normalize(meanings - common, dim=0).where(has_seeds, 0)


def grow(
    documents: Documents, towards: Tensor, names: list[str], separate: search.Separate, generator: torch.Generator
) -> search.Search:
    """A classifier whose first columns are the categories that the `directions` are `towards`."""
    has_seeds = _require_seeds(towards, names)
    points = search.coordinates(documents, max(len(names), FEWEST_TOPICS), generator)
    _, groups = search.small_groups(documents, points, separate)
    groups = winners(groups)
    affinity = _affinity(points, documents.main @ documents.of_main(towards))
    others = _as_broad(documents, groups[:, _unclaimed(documents, groups, towards, affinity)], len(names))

    scores = (pull(documents, towards, len(names))(documents) + affinity).masked_fill(~has_seeds, -torch.inf)
    named = softmax(scores) * (1 - others.sum(1, keepdim=True))
    members = torch.cat([named, others], dim=1)
    mixture = Mixture(documents, members, pull(documents, towards, members.shape[1]))
    linear = yield from search.settle(mixture, members, n_kept=0)
    if not documents.has_meanings:
        _warn_of_rare_seeds(documents.words @ towards, winners(linear(documents))[:, : len(names)], names)
    return linear


def pull(documents: Documents, towards: Tensor, n_topics: int) -> Linear:
    """What keeps each category with its seeds while it learns. Any further topics are of no category."""
    of_words, of_meanings = documents.split(towards)
    weights = torch.cat([WORD_PULL * of_words, MEANING_PULL * of_meanings])
    others = (0, n_topics - towards.shape[1])
    return Linear(pad(weights, others), pad(torch.zeros_like(weights[0]), others, value=-HANDICAP))


def _require_seeds(towards: Tensor, names: list[str]) -> Tensor:
    has_seeds = towards.any(0)
    lacking = [name for name, found in zip(names, has_seeds.tolist(), strict=True) if not found]
    message = (
        f"nothing in the documents points to {', '.join(map(repr, lacking)):.200}: "
        "give seed words that they contain, a few labelled rows, or an encoder"
    )
    if len(lacking) == len(names):
        raise InputError(message)
    if lacking:
        warnings.warn(message, stacklevel=1)
    return has_seeds


def _warn_of_rare_seeds(matches: Tensor, members: Tensor, names: list[str]) -> None:
    n_matching = members.where(matches > 0, 0).sum(0)
    is_rare = (n_matching < RARE * members.sum(0)) & matches.any(0)
    if rare := [name for name, flag in zip(names, is_rare.tolist(), strict=True) if flag]:
        warnings.warn(
            f"the words of {', '.join(map(repr, rare)):.200} are rare in the documents, so those categories may not "
            "hold what you mean: check their keywords, and give seed words, a few labelled rows, or an encoder",
            stacklevel=1,
        )


def _affinity(points: Tensor, cosines: Tensor) -> Tensor:
    """How like each document is to those that match a category's seeds, in standard deviations of the corpus."""
    centred = normalize(points - points.mean(0))
    likeness = centred @ (centred.T @ cosines.relu())
    likeness -= likeness.mean(0)
    return likeness / likeness.square().mean(0).sqrt().clamp(min=TINY)


def _unclaimed(documents: Documents, groups: Tensor, towards: Tensor, affinity: Tensor) -> Tensor:
    """Whether each group has documents, and is near to no category."""
    averaging = groups / groups.sum(0).clamp(min=1)
    likeness = _standing(averaging.T @ affinity)
    claim = likeness
    if documents.has_words:
        of_words, _ = documents.split(towards)
        matches = documents.words @ of_words
        claim = claim.maximum(_standing(averaging.T @ matches - matches.mean(0)))
    in_doubt = groups.any(0) & (claim < CLAIM)
    # If few are in doubt, the names probably cover the corpus, and it takes clearer evidence to leave a group out.
    share_in_doubt = groups[:, in_doubt].sum() / len(groups)
    return in_doubt & (likeness < share_in_doubt)


def _standing(excess: Tensor) -> Tensor:
    """Each group's `excess` over the corpus as a share of the best group's, in the category that suits it most."""
    return (excess / excess.amax(0).clamp(min=TINY)).amax(1)


def _as_broad(documents: Documents, groups: Tensor, n_named: int) -> Tensor:
    """The groups, merged until they are as large as the named categories. Narrower ones would outbid those."""
    share = float(groups.sum()) / len(groups)
    size = math.ceil(n_named * share / max(1 - share, 1 / len(groups)))
    return reduction.merge(documents.main, groups, size, powers=[1])[0]
