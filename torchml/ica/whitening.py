"""Whitening, and finding the rank of the data."""

import torch
from torch import Tensor

from torchml.checks import count, one_of
from torchml.data import Data
from torchml.errors import InputError
from torchml.kernels import product
from torchml.learned import empty, frozen
from torchml.learner import Learner, State, Steps
from torchml.limits import require_memory


class Whitening(Learner):
    """A linear map to uncorrelated signals of unit variance: z = V (x - mean), with E[z z^T] = I.

    Args:
        n_components: How many principal directions to keep. By default, the rank of the data.
        method: "pca" gives the components, largest first. "zca" turns them back to the input's axes.
            "auto" is ZCA if every dimension is kept, and PCA if not.
        center: Without it the mean is taken as zero, and the second moments are whitened.

    After fitting, `matrix` is V, `axes` has the principal directions as rows, and `explained` their shares
    of the variance.
    """

    takes_weights = True

    def __init__(self, n_components: int | None = None, method: str = "pca", center: bool = True) -> None:
        super().__init__()
        self.n_components = count("n_components", n_components)
        self.method = one_of("method", method, ("pca", "zca", "auto"))
        self.center = center
        self.mean = empty()
        self.matrix = frozen()
        self.colouring = empty()  # (features, outputs): the inverse of the matrix as it was fitted
        self.explained = empty()

    @property
    def n_features(self) -> int:
        return len(self.mean)

    @property
    def rank(self) -> int:
        """The number of directions that were kept."""
        return len(self.explained)

    @property
    def axes(self) -> Tensor:
        return torch.linalg.svd(self.colouring, full_matrices=False).U.T[: self.rank]

    def consistent(self) -> bool:
        return self.matrix.shape == self.colouring.shape[::-1] == (len(self.matrix), self.n_features)

    def forward(self, x: Tensor) -> Tensor:
        self.check(x)
        return product((x - self.mean).to(self.matrix.dtype), self.matrix)

    def inverse(self, z: Tensor) -> Tensor:
        self.check()
        return z.to(self.colouring.dtype) @ self.colouring.T + self.mean

    def steps(self, data: Data, state: State) -> Steps:
        if not self.fitted or not state:
            self._solve(data)
            state["solved"] = True
            yield {}

    def _solve(self, data: Data) -> None:
        n_rows, n_features = len(data), data.n_features
        if n_features > n_rows > 1 and self.n_components is None:
            raise InputError(
                f"the data has more features ({n_features}) than rows ({n_rows}): transpose it so that "
                "each row is a sample, or give n_components"
            )
        mean, scale, values, vectors = _correlation_spectrum(data, self.center)
        real = values > _noise_floor(data, mean, scale, values, vectors)
        rank = int(real.sum())
        if rank < (self.n_components or 1):
            wanted = f"ask for at most {rank} components" if rank else "it needs rows that differ"
            raise InputError(f"the data ({n_rows} x {n_features}) has rank {rank}: {wanted}")
        # Any rotation of this pair also whitens, so whiteness never rests on the covariance's own
        # eigenvalues, which can span more digits than float64 has.
        vectors, roots = vectors[:, real], values[real].sqrt()
        colouring = scale[:, None] * vectors * roots
        matrix = (vectors / roots).T * _reciprocal(scale)
        variances, rotation = torch.linalg.eigh(colouring.T @ colouring)
        rotation = rotation.flip(1)[:, : self.n_components]
        colouring, matrix = colouring @ rotation, rotation.T @ matrix
        signs = colouring.gather(0, colouring.abs().argmax(0, keepdim=True)).sign()
        colouring, matrix = colouring * signs, matrix * signs.T
        explained = colouring.square().sum(0) / variances.sum()
        if self.method == "zca" or (self.method == "auto" and len(matrix) == n_features):
            axes, triangle = torch.linalg.qr(colouring)
            axes = axes * triangle.diagonal().sign()
            colouring, matrix = colouring @ axes.T, axes @ matrix
        self.keep(mean=mean, matrix=matrix, colouring=colouring, explained=explained)


def _correlation_spectrum(data: Data, center: bool) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The columns' means and standard deviations, and the eigenvalues and vectors of their correlations."""
    n_rows, n_features = len(data), data.n_features
    remedy = "use fewer features, or transpose the data if its rows are channels"
    require_memory(56 * min(n_rows, n_features) * n_features, f"whitening {n_features} features", remedy)
    # Sums about a typical row do not cancel, and are exactly zero for a constant column.
    first = data[data.draw(9)].double()
    shift = first.median(0).values if center else first.new_zeros(n_features)
    if n_rows < n_features:  # the rows are a smaller matrix than their covariance
        weights = 1.0 if data.weights is None else data.weights.to(data.device)[:, None]
        rows = data[:].double() - shift
        offset = (weights * rows).mean(0) * center
        rows = (rows - offset) * (weights / n_rows) ** 0.5
        scale = rows.norm(dim=0)
        _, roots, vectors = torch.linalg.svd(rows * _reciprocal(scale), full_matrices=False)
        return shift + offset, scale, roots.square(), vectors.T

    def moments(x: Tensor, weights: Tensor | None) -> list[Tensor]:
        """The sum, and the upper triangle of the products in strips."""
        x = x.to(torch.float64, copy=True).sub_(shift)
        weighted = x if weights is None else x * weights[:, None]
        return [weighted.sum(0), *(weighted[:, at : at + strip].T @ x[:, at:] for at in range(0, n_features, strip))]

    strip = max(n_features // 16, 64)
    first_moment, *strips = data.reduce(moments, data.weights)
    upper = torch.cat([torch.nn.functional.pad(part, (n_features - part.shape[1], 0)) for part in strips])
    second_moment = upper.triu() + upper.triu(1).T
    offset = first_moment / n_rows * center
    covariance = second_moment / n_rows - offset.outer(offset)
    scale = covariance.diagonal().clamp(min=0).sqrt()
    values, vectors = torch.linalg.eigh(covariance * _reciprocal(scale) * _reciprocal(scale)[:, None])
    return shift + offset, scale, values, vectors


def _noise_floor(data: Data, mean: Tensor, scale: Tensor, values: Tensor, vectors: Tensor) -> Tensor:
    """The variance, in standard units, that rounding alone would leave along each eigenvector."""
    rows = data[data.draw(256)]
    # Values that float32 holds exactly were most likely computed in it, whatever their type is now.
    eps = torch.finfo(torch.float32 if rows.float().to(rows.dtype).equal(rows) else torch.float64).eps
    spacing = eps * torch.exp2((mean.abs() + scale).log2().floor()) * _reciprocal(scale)
    storage = 2 * (spacing.square() / 12) @ vectors.square()
    arithmetic = (100 * eps) ** 2
    eigensolver = 10 * len(scale) ** 0.5 * torch.finfo(torch.float64).eps * values.max()
    return storage + arithmetic + eigensolver


def _reciprocal(scale: Tensor) -> Tensor:
    return torch.where(scale > 0, 1 / scale, 0)
