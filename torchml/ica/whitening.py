"""Whitening, by PCA or ZCA."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchml.checks import count, one_of, tensor
from torchml.data import Data
from torchml.errors import InputError
from torchml.ica.gauge import quantile
from torchml.ica.rank import Spectrum, is_signal, reciprocal
from torchml.kernels import centred_product
from torchml.learned import empty, frozen
from torchml.learner import Learner, State, Steps
from torchml.limits import require_memory

TYPICAL_ROWS = 9  # whose median is the origin of the sums
WORKING_MATRICES = 7  # of the covariance's size, at the peak
MOST_STRIPS = 16
NARROWEST_STRIP = 64  # columns: a narrower product is slow


class Whitening(Learner):
    """A linear map to uncorrelated signals of unit variance: `z = V (x - mean)`, with `E[z z^T] = I`.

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
        """The principal directions as rows, largest first."""
        return torch.linalg.svd(self.colouring, full_matrices=False).U.T[: self.rank]

    def consistent(self) -> bool:
        return self.matrix.shape == self.colouring.shape[::-1] == (len(self.matrix), self.n_features)

    def forward(self, x: Tensor) -> Tensor:
        """The white signals of `(..., features)`."""
        self.check(x)
        return centred_product(x, self.mean, self.matrix)

    def inverse(self, z: Tensor) -> Tensor:
        """White signals back in the input's columns and units."""
        self.check()
        return tensor(z).to(self.colouring.dtype) @ self.colouring.T + self.mean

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
        spectrum = _correlation_spectrum(data, self.center)
        real = is_signal(data, spectrum)
        rank = int(real.sum())
        if rank < (self.n_components or 1):
            wanted = f"ask for at most {rank} components" if rank else "it needs rows that differ"
            raise InputError(f"the data ({n_rows} x {n_features}) has rank {rank}: {wanted}")

        # Any rotation of this pair also whitens, so whiteness never rests on the covariance's own
        # eigenvalues, which can span more digits than float64 has.
        vectors = spectrum.vectors[:, real]
        roots = spectrum.values[real].sqrt()
        colouring = spectrum.scale[:, None] * vectors * roots
        matrix = (vectors / roots).T * reciprocal(spectrum.scale)
        variance = colouring.square().sum()

        units = colouring.new_tensor(data.units)[:, None] if data.units else 1  # so that volts do not drown teslas
        rotation = _to_principal_axes(colouring / units, self.n_components)
        colouring, matrix = colouring @ rotation, rotation.T @ matrix
        signs = colouring.gather(0, colouring.abs().argmax(0, keepdim=True)).sign()  # the largest entry is positive
        colouring, matrix = colouring * signs, matrix * signs.T
        explained = colouring.square().sum(0) / variance
        if self.method == "zca" or (self.method == "auto" and len(matrix) == n_features):
            axes, triangle = torch.linalg.qr(colouring)
            axes = axes * triangle.diagonal().sign()
            colouring, matrix = colouring @ axes.T, axes @ matrix
        self.keep(mean=spectrum.mean, matrix=matrix, colouring=colouring, explained=explained)


def _to_principal_axes(colouring: Tensor, n_components: int | None) -> Tensor:
    _, rotation = torch.linalg.eigh(colouring.T @ colouring)
    return rotation.flip(1)[:, :n_components]


def _correlation_spectrum(data: Data, center: bool) -> Spectrum:
    n_rows, n_features = len(data), data.n_features
    remedy = "use fewer features, or transpose the data if its rows are channels"
    n_bytes = WORKING_MATRICES * torch.float64.itemsize * min(n_rows, n_features) * n_features
    require_memory(n_bytes, f"whitening {n_features} features", remedy)
    # Sums about a typical row do not cancel, and are exactly zero for a constant column.
    few = data[data.draw(TYPICAL_ROWS)].double()
    shift = quantile(few, 0.5) if center else few.new_zeros(n_features)
    if n_rows < n_features:  # the rows are a smaller matrix than their covariance
        return _spectrum_of_rows(data, shift, center)
    offset, second_moment = _moments(data, shift)
    if not center:
        offset = torch.zeros_like(offset)
    covariance = second_moment - offset.outer(offset)
    scale = covariance.diagonal().clamp(min=0).sqrt()
    values, vectors = torch.linalg.eigh(covariance * reciprocal(scale) * reciprocal(scale)[:, None])
    return Spectrum(shift + offset, scale, values, vectors)


def _spectrum_of_rows(data: Data, shift: Tensor, center: bool) -> Spectrum:
    weights = 1.0 if data.weights is None else data.weights.to(data.device)[:, None]
    rows = data[:].double() - shift
    offset = (weights * rows).mean(0) if center else torch.zeros_like(shift)
    rows = (rows - offset) * (weights / len(data)) ** 0.5
    scale = rows.norm(dim=0)
    _, roots, vectors = torch.linalg.svd(rows * reciprocal(scale), full_matrices=False)
    return Spectrum(shift + offset, scale, roots.square(), vectors.T)


def _moments(data: Data, shift: Tensor) -> tuple[Tensor, Tensor]:
    """E[x] and E[x x^T] for x = row - shift. Only the upper triangle is summed, in strips."""
    n_features = data.n_features
    width = max(n_features // MOST_STRIPS, NARROWEST_STRIP)

    def sums(x: Tensor, weights: Tensor | None) -> list[Tensor]:
        x = x - shift if x.dtype == shift.dtype else x.double().sub_(shift)
        weighted = x if weights is None else x * weights[:, None]
        strips = [weighted[:, at : at + width].T @ x[:, at:] for at in range(0, n_features, width)]
        return [weighted.sum(0), *strips]

    total, *strips = data.reduce(sums, data.weights)
    upper = torch.cat([pad(strip, (n_features - strip.shape[1], 0)) for strip in strips])
    return total / len(data), (upper.triu() + upper.triu(1).T) / len(data)
