"""From many small groups to the number of categories that was asked for."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import softplus

from torchml.text.lsi import Matrix
from torchml.text.mixture import FEW_DOCUMENTS, Mixture, leads, log_shares, softmax, winners

SIZE_POWERS = (0.1, 1.0)  # of merging: for categories of very different sizes, and of similar ones
PRUNED_SHARE = 1 / 4  # of the surplus groups, in each round
NEARLY = 0.08  # the share of the best mean score that a candidate may fall short by
EVENNESS = 2.0  # the weight of the categories' mean log share among FEW_DOCUMENTS: a Dirichlet prior
TRIAL_STEPS = 3  # of EM, before the candidates are compared
SELF_PRODUCT = 0.95  # just under a unit row's product with itself, so that a group of one keeps a length
LARGE_SHARE = 0.25  # of the documents: two halves of one category must hold this much to be joined
TWINS = 0.55  # the distance between such halves, as a share of the usual distance between categories
SAME = 0.25  # the same share, below which they need not be loose
LOOSE = 0.6  # their documents' likeness, as a share of that in the other categories: common words weigh little
SMALLEST_SHARE = 0.005  # of the documents, for a group that takes the place that they free


def reduce(mixture: Mixture, groups: Tensor, size: int) -> Tensor:
    """`size` categories from more groups: the best of pruning them and of merging them."""
    x = mixture.documents.main
    hard = winners(groups)
    if hard.any(0).sum() < size:
        return prune(mixture, groups, size)
    hard = hard[:, hard.any(0)]
    starts = [prune(mixture, groups, size), *merge(x, hard, size, SIZE_POWERS)]
    candidates = [mixture.refined(start, TRIAL_STEPS) for start in starts]
    return rescue_small(x, _best(mixture, candidates), hard)


def _best(mixture: Mixture, candidates: list[Tensor]) -> Tensor:
    """Of those that fit nearly best, the one with the best scores and leads.

    Scores alone would rather halve a large category than keep a small one. Leads alone would rather set a few
    oddities against all the rest.
    """
    scores = [mixture.scores(members) for members in candidates]
    fits = torch.stack([each.amax(1).mean() for each in scores])
    mean_leads = torch.stack([leads(each)[1].mean() for each in scores])
    tolerance = NEARLY * fits.max().abs()
    if len(mixture.documents) < FEW_DOCUMENTS:
        fits += EVENNESS * torch.stack([log_shares(members).mean() for members in candidates])
    fits_badly = fits < fits.max() - tolerance
    return candidates[int((fits + mean_leads).masked_fill(fits_badly, -torch.inf).argmax())]


def prune(mixture: Mixture, members: Tensor, size: int) -> Tensor:
    """Drop the groups whose documents lose the least likelihood in going to their runner-up."""
    while (surplus := members.shape[1] - size) > 0:
        if mixture.documents.has_meanings:  # with words alone, this step gains little and doubles the time
            members = mixture.step(members)
        scores = mixture.scores(members)
        _, lead = leads(scores)
        losses = softplus(lead) @ winners(scores)
        n_dropped = max(int(PRUNED_SHARE * surplus), 1)
        members = softmax(scores[:, losses.argsort(stable=True)[n_dropped:]])
    return members


def merge(x: Matrix, groups: Tensor, size: int, powers: Sequence[float]) -> list[Tensor]:
    """The different ways in which the `powers` merge the groups."""
    products = _products(x, groups).double().cpu()
    sizes = groups.sum(0).double().cpu()
    ways: list[Tensor] = []
    for power in powers:
        joined = _joined(products.clone(), sizes.clone(), size, power)
        if not any(joined.equal(way) for way in ways):
            ways.append(joined)
    return [groups @ way.T.to(groups) for way in ways]


def _joined(products: Tensor, sizes: Tensor, size: int, power: float) -> Tensor:
    """Join the pairs with the least (1 - cosine) (n_a n_b / (n_a + n_b))^power. A power of 1 is like Ward's rule."""
    joined = torch.eye(len(sizes))
    while len(joined) > size:
        pair_sizes = sizes * sizes[:, None] / (sizes + sizes[:, None])
        kept, gone = _nearest_pair(_distances(products) * pair_sizes**power)
        for rows in (joined, sizes, products, products.T):
            rows[kept] += rows[gone]
        rest = torch.arange(len(joined)) != gone
        joined, sizes, products = joined[rest], sizes[rest], products[rest][:, rest]
    return joined


def rescue_small(x: Matrix, members: Tensor, groups: Tensor) -> Tensor:
    """If two categories are halves of a large one, join them, and give the place to the most distinct small group.

    Halves are near each other, large and loose. Two related subjects are near too, but as tight as any other.
    """
    size = members.shape[1]
    if size <= 2:  # there are no others to compare them with
        return members
    categories = winners(members)
    products = _products(x, categories)
    distances = _distances(products)
    kept, gone = _nearest_pair(distances)
    pairs = distances[tuple(torch.triu_indices(size, size, offset=1))]
    is_large = categories[:, [kept, gone]].sum() >= LARGE_SHARE * len(x)
    if not (is_large and distances[kept, gone] < TWINS * pairs.quantile(0.5)):
        return members
    likeness = products.diagonal() / categories.sum(0).clamp(min=1).square()  # of two documents of a category
    others = [category for category in range(size) if category not in (kept, gone)]
    is_loose = likeness[[kept, gone]].mean() < LOOSE * likeness[others].quantile(0.5)
    if not (is_loose or distances[kept, gone] < SAME * pairs.quantile(0.5)):
        return members

    distinctness = _distinctness(x, groups, categories)
    if distances[kept, gone] >= TWINS * distinctness.max():
        return members
    rescued = groups[:, distinctness.argmax()]
    categories[:, kept] += categories[:, gone]
    categories *= 1 - rescued[:, None]
    categories[:, gone] = rescued
    return categories


def _distinctness(x: Matrix, groups: Tensor, categories: Tensor) -> Tensor:
    """Each group's distance from the nearest category without it; 0 if it is tiny, or the most of a category."""
    n_groups = groups.shape[1]
    products = _products(x, torch.cat([groups, categories], dim=1))
    of_groups, of_categories = products.diagonal().split([n_groups, categories.shape[1]])
    between = products[:n_groups, n_groups:]

    shared = groups.T @ categories
    inside = shared / groups.sum(0)[:, None]  # the share of each group that lies in each category
    with_rest = between - inside * of_groups[:, None]
    of_rest = of_categories - 2 * inside * between + inside**2 * of_groups[:, None]
    cosines = with_rest / (of_groups[:, None] * of_rest).clamp(min=1e-6).sqrt()

    is_tiny = groups.mean(0) < SMALLEST_SHARE
    is_category = (shared > categories.sum(0) / 2).any(1)
    return (1 - cosines.amax(1)).masked_fill(is_tiny | is_category, 0)


def _products(x: Matrix, groups: Tensor) -> Tensor:
    """Of the groups' sums, less those of documents with themselves, which would make small groups seem distinct."""
    sums = x.T @ groups
    return sums.T @ sums - SELF_PRODUCT * groups.T @ groups


def _distances(products: Tensor) -> Tensor:
    """1 - the cosine."""
    lengths = products.diagonal().clamp(min=1 - SELF_PRODUCT).sqrt()
    return 1 - products / lengths / lengths[:, None]


def _nearest_pair(distances: Tensor) -> tuple[int, int]:
    others = distances + torch.full_like(distances[0], torch.inf).diag()
    return divmod(int(others.argmin()), len(distances))
