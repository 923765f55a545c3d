"""Categories as a mixture of distributions over terms, which turns ICA's components into fewer, sharper groups."""

from collections.abc import Iterator
from itertools import islice

import torch
from torch import Tensor

from torchml.text.lsi import Matrix

SMOOTHING = 0.5  # how much of the whole corpus's distribution is mixed into a category's own
SHARPNESS = 2.0  # a document of unit length counts as at least this many times its weights
LEAST_LEAD = 6.0  # of the average document over its runner-up, or the largest category would swallow the rest
SEPARATION = 0.5  # the worth of a document's lead over its runner-up, beside its likelihood
TRIAL, ITERATIONS = 4, 20  # of EM: for each of the competing starts, and then for the better
SETTLED = 1e-3


class Mixture:
    """Document x scores log pi_c + sharpness sum_i x_i log(p_ci / p_i) for category c.

    p_c is the category's distribution over terms, p the corpus's, and pi_c the category's share of the
    documents. All follow from `members`, the (documents, categories) probabilities.
    """

    def __init__(self, x: Matrix, members: Tensor) -> None:
        self.x, self.squares = x, x.square()
        self.masses = x.sum(1)[:, None]
        totals = x.sum(0)[:, None] + 1e-12
        self.corpus = totals / totals.sum()
        lead = _lead(self._evidence(members))[1].mean().item()
        self.sharpness = max(SHARPNESS, LEAST_LEAD / max(lead, 1e-3))

    def classifier(self, members: Tensor) -> tuple[Tensor, Tensor]:
        """The weights and bias that give the scores."""
        sums, totals = self._sums(members)
        return self.sharpness * (sums / totals / self.corpus).log(), (members.mean(0) + 1e-12).log()

    def scores(self, members: Tensor) -> Tensor:
        return self._evidence(members).mul_(self.sharpness).add_((members.mean(0) + 1e-12).log())

    def _evidence(self, members: Tensor) -> Tensor:
        """Each document's sum with its own terms left out, to first order: or it would stay where it began."""
        sums, totals = self._sums(members)
        own = self.squares @ sums.reciprocal() - self.masses.square() / totals
        evidence = self.x @ sums.div_(totals).div_(self.corpus).log_()
        return evidence.sub_(own.mul_(members))

    def _sums(self, members: Tensor) -> tuple[Tensor, Tensor]:
        totals = (self.masses.T @ members).clamp(min=1e-6)
        return (self.x.T @ members).addcmul_(self.corpus, SMOOTHING * totals), (1 + SMOOTHING) * totals

    def reduce(self, groups: Tensor, size: int) -> Tensor:
        """`size` categories from more groups: the better of merging them and pruning them."""
        candidates = []
        for members in (self.merge(groups, size), self.prune(groups, size)):
            candidates.append(members)
            for refined, _ in islice(self.refine(members), TRIAL):
                candidates[-1] = refined
        return max(candidates, key=self.merit)

    def refine(self, members: Tensor) -> Iterator[tuple[Tensor, float]]:
        """Steps of expectation-maximisation and their changes, until it settles or a category would die out."""
        for _ in range(ITERATIONS):
            new = _softmax(self.scores(members))
            smallest, change = torch.stack([new.sum(0).min(), (new - members).abs().sum(1).mean()]).tolist()
            if smallest < 1:
                return
            yield (members := new), change
            if change < SETTLED:
                return

    def prune(self, members: Tensor, size: int) -> Tensor:
        """Drop the groups whose documents lose the least likelihood in going to their runner-up."""
        while (width := members.shape[1]) > size:
            scores = self.scores(_softmax(self.scores(members)))
            best, lead = _lead(scores)
            loss = lead.new_zeros(width).index_add_(0, best, torch.nn.functional.softplus(lead))
            members = _softmax(scores[:, loss.argsort(stable=True)[max((width - size) // 5, 1) :]])
        return members

    def merge(self, members: Tensor, size: int) -> Tensor:
        """Join the pairs of groups that lose the least cosine to their centroid: Ward's rule on the sphere."""
        sums = self.x.T @ members
        products = (sums.T @ sums).double().cpu()
        groups = torch.eye(len(products), dtype=torch.float64)
        while len(groups) > size:
            joint = groups @ products @ groups.T
            own = joint.diagonal()
            loss = own.sqrt() + own.sqrt()[:, None] - (own + own[:, None] + 2 * joint).sqrt()
            first, second = divmod(int(loss.fill_diagonal_(torch.inf).argmin()), len(groups))
            groups[first] += groups[second]
            groups = groups[torch.arange(len(groups)) != second]
        return members @ groups.T.to(members)

    def merit(self, members: Tensor) -> float:
        """Likelihood alone would rather halve a large category than keep two small ones apart."""
        scores = self.scores(members)
        return (scores.amax(1) + SEPARATION * _lead(scores)[1]).mean().item()


def _lead(scores: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's best column, and how far that is ahead of the next."""
    top, best = scores.max(1)
    return best, top - scores.scatter(1, best[:, None], -torch.inf).amax(1)


def _softmax(scores: Tensor) -> Tensor:
    shares = (scores - scores.amax(1, keepdim=True)).clamp_(min=-30).exp_()  # denormal numbers are slow
    return shares.div_(shares.sum(1, keepdim=True))
