"""Categories as a mixture, which turns rough groups of documents into sharp ones.

Everything follows from `members`, the (documents, categories) probabilities. A document is always scored against
its category without itself, or it would stay where it began.
"""

from collections.abc import Iterator
from itertools import islice

import torch
from torch import Tensor
from torch.nn.functional import normalize

from torchml.text.documents import Documents, Linear
from torchml.text.lsi import SparseMatrix

SMOOTHING = (0.5, 1.0)  # the least and the most of the whole corpus's distribution that is mixed into a category's own
SMOOTHING_MASS = 75_000  # the sum of all weights from which it falls: a large corpus needs less
FEW_DOCUMENTS = 1000  # below it, a handful of posts that quote each other can outscore a subject
SMOOTHING_OF_FEW = 2.0  # which takes weight from the rare words that such posts share
LEAST_SHARPNESS = 2.0  # a document of unit length counts as at least this many times its weights
ITERATIONS = 20  # of EM, at most
SETTLED = 2e-3  # the share of the documents that may still move in a step
LOWEST_EXPONENT = -30  # below it, `exp` gives denormal numbers, which are slow
TINY = 1e-12


class Words:
    """The evidence sum_i x_i log(p_ci / p_i), for category c's distribution over terms p_c and the corpus's p."""

    lead = 6.0  # of the average document over its runner-up; with less, the largest category would swallow the rest

    def __init__(self, x: SparseMatrix) -> None:
        self.x = x
        self.masses = x.sum(1)
        totals = x.sum(0)[:, None] + TINY
        self.corpus = totals / totals.sum()
        least, most = SMOOTHING
        if len(x) < FEW_DOCUMENTS:
            most = SMOOTHING_OF_FEW
        self.smoothing = (SMOOTHING_MASS / totals.sum()).clamp(least, most)

    def weights(self, members: Tensor) -> Tensor:
        return self._log_ratios(*self._sums(members))

    def evidence(self, members: Tensor) -> Tensor:
        sums, totals = self._sums(members)
        share, own = members.max(1)
        own_sums = self.x.gather(sums, own)
        of_term = self.x.spread(share).mul_(self.x.values).div_(own_sums)  # how much of it is the document's own
        of_total = share * self.masses / totals[own]
        left_out = self.x.weighted_sums(_log_of_rest(of_term)) - self.masses * _log_of_rest(of_total)
        evidence = self.x @ self._log_ratios(sums, totals)
        return evidence.scatter_(1, own[:, None], evidence.gather(1, own[:, None]) + left_out[:, None])

    def _sums(self, members: Tensor) -> tuple[Tensor, Tensor]:
        """Each document counts in its likeliest category alone, where it can be left out exactly."""
        share, own = members.max(1, keepdim=True)
        counted = torch.zeros_like(members).scatter_(1, own, share)
        totals = (self.masses @ counted).clamp(min=1e-6)
        sums = (self.x.T @ counted).addcmul_(self.corpus, self.smoothing * totals)
        return sums, (1 + self.smoothing) * totals

    def _log_ratios(self, sums: Tensor, totals: Tensor) -> Tensor:
        return sums.div_(totals).div_(self.corpus).log_()


class Meanings:
    """The evidence cos(x, the sum of category c), as in a mixture of von Mises-Fisher distributions."""

    lead = 4.0  # below that of the words, which know the corpus's own terms

    def __init__(self, x: Tensor) -> None:
        self.x = x

    def weights(self, members: Tensor) -> Tensor:
        return normalize(self.x.T @ members, dim=0)

    def evidence(self, members: Tensor) -> Tensor:
        return cosines_without_self(self.x, members)


class Mixture:
    """Document x scores log pi_c + sum over its parts of sharpness * evidence, for a category with share pi_c.

    Args:
        documents: Whose words and meanings are the parts.
        members: A first guess, from which each part's sharpness is set.
        prior: Scores that are added to those that are learned.
    """

    def __init__(self, documents: Documents, members: Tensor, prior: Linear | None = None) -> None:
        self.documents = documents
        self.prior = prior
        self.prior_scores = None if prior is None else prior(documents)
        self.parts: list[tuple[Words | Meanings, Tensor]] = []
        for x in documents.parts:
            part = Words(x) if isinstance(x, SparseMatrix) else Meanings(x)
            mean_lead = leads(part.evidence(members))[1].mean()
            sharpness = (part.lead / mean_lead.clamp(min=1e-3)).clamp(min=LEAST_SHARPNESS)
            self.parts.append((part, sharpness))

    def classifier(self, members: Tensor) -> Linear:
        """The scores of new documents."""
        weights = torch.cat([sharpness * part.weights(members) for part, sharpness in self.parts])
        bias = log_shares(members)
        if self.prior is None:
            return Linear(weights, bias)
        return Linear(weights + self.prior.weights, bias + self.prior.bias)

    def scores(self, members: Tensor) -> Tensor:
        scores = log_shares(members)
        for part, sharpness in self.parts:
            scores = part.evidence(members).mul_(sharpness).add_(scores)
        return scores if self.prior_scores is None else scores.add_(self.prior_scores)

    def step(self, members: Tensor) -> Tensor:
        """One step of expectation-maximisation."""
        return softmax(self.scores(members))

    def refine(self, members: Tensor, n_kept: int | None = None) -> Iterator[tuple[Tensor, float]]:
        """Steps and the share of documents that moved, until it settles or one of the first `n_kept` would die out."""
        last = before_last = members.argmax(1)
        for _ in range(ITERATIONS):
            new = self.step(members)
            dying = (new.sum(0) < 1) & (members.sum(0) >= 1)
            best = new.argmax(1)
            # Short texts that share a rare word may swap categories for ever, which is no progress.
            moved = ((best != last) & (best != before_last)).to(new).mean()
            before_last, last = last, best
            n_dying, share_moved = torch.stack([dying[:n_kept].sum(), moved]).tolist()
            if n_dying:
                return
            members = new
            yield members, share_moved
            if share_moved < SETTLED:
                return

    def refined(self, members: Tensor, n_steps: int) -> Tensor:
        for new, _ in islice(self.refine(members), n_steps):
            members = new
        return members


def cosines_without_self(x: Tensor | SparseMatrix, members: Tensor, lengths: Tensor | float = 1) -> Tensor:
    """The cosine between each row of `x`, which has these `lengths`, and the sum of each category's other unit rows."""
    sums = x.T @ (members / lengths)
    products = x @ sums / lengths
    squares = sums.square().sum(0) - members * (2 * products - members)
    return (products - members) / squares.clamp(min=0.25).sqrt()  # a category of one has no others


def leads(scores: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's best column, and how far that is ahead of the next."""
    top, best = scores.max(1)
    return best, top - scores.scatter(1, best[:, None], -torch.inf).amax(1)


def softmax(scores: Tensor) -> Tensor:
    shares = (scores - scores.amax(1, keepdim=True)).clamp_(min=LOWEST_EXPONENT).exp_()
    return shares.div_(shares.sum(1, keepdim=True))


def winners(scores: Tensor) -> Tensor:
    """1 in each row's best column, and 0 in the others."""
    return torch.zeros_like(scores).scatter_(1, scores.argmax(1, keepdim=True), 1)


def log_shares(members: Tensor) -> Tensor:
    return (members.mean(0) + TINY).log()


def _log_of_rest(shares: Tensor) -> Tensor:
    """log(1 - shares), in place, and finite whatever the rounding."""
    return shares.neg_().add_(1).clamp_(min=1e-4).log_()
