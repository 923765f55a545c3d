"""What the categories' centroids tell: their keywords, and which documents fit none of them."""

from torch import Tensor
from torch.nn.functional import normalize

from torchml.text.lsi import Matrix

OUTLIERS = 0.005  # the share of new documents, of the kind that was fitted, that may be left unassigned
BOUNDS = (0.3, 0.5)  # of the threshold, as shares of the median similarity


def of(x: Matrix, members: Tensor) -> tuple[Tensor, Tensor]:
    """The unit centroids as columns, and each document's largest cosine to one, as if it were a new document."""
    sums = x.T @ (members / _lengths(x))
    products = cosines(x, sums)
    squares = sums.square().sum(0) - members * (2 * products - 1)  # of each sum less the document
    return normalize(sums, dim=0), ((products - members) / squares.clamp(min=0.5).sqrt()).amax(1)


def cosines(x: Matrix, centroids: Tensor) -> Tensor:
    return x @ centroids / _lengths(x)


def threshold(similarity: Tensor) -> Tensor:
    """The similarity below which a document fits nothing, from those of the training documents."""
    lowest = similarity.kthvalue(int(OUTLIERS * len(similarity)) + 1).values
    return lowest.clamp(*(bound * similarity.median() for bound in BOUNDS))


def breadth(x: Matrix, known: Tensor) -> Tensor:
    """About the root of each document's number of terms, known or not."""
    return x.sum(1) / _lengths(x)[:, 0] / known.clamp(min=1e-6)


def leniency(breadth: Tensor, usual: Tensor) -> Tensor:
    """The share of the threshold that a document must reach: a headline has a lower cosine than its article."""
    return (breadth / usual).clamp(1e-3, 1) ** 0.75


def salience(centroids: Tensor) -> Tensor:
    """c log(c / the mean of c over the categories): high for terms that are both common and particular."""
    return centroids.xlogy(centroids / centroids.mean(1, keepdim=True).clamp(min=1e-12))


def _lengths(x: Matrix) -> Tensor:
    return x.square().sum(1).sqrt().clamp(min=1e-12)[:, None]
