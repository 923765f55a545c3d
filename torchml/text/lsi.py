"""Latent semantic indexing: a truncated SVD that needs nothing of the matrix but products."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import embedding_bag

EXTRA_DIRECTIONS = 10
POWER_ITERATIONS = 4
ROUNDING = 1e-7  # of float32: a squared singular value below this share of the largest is none


class SparseMatrix:
    """A sparse matrix on any device, with the few methods of a tensor that categorising needs."""

    ndim = 2

    def __init__(self, matrix: csr_array, device: torch.device, dtype: torch.dtype) -> None:
        self.matrix = matrix
        self.shape = matrix.shape
        self.device = device
        self.dtype = dtype
        self.starts = torch.from_numpy(matrix.indptr).to(device)
        self.columns = torch.from_numpy(matrix.indices).to(device)
        self.values = torch.from_numpy(matrix.data).to(device, dtype)

    def __matmul__(self, dense: Tensor) -> Tensor:
        return self._product(self.values, dense)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Tensor) -> SparseMatrix:
        return self._like(self.matrix[rows.cpu().numpy()])

    @cached_property
    def T(self) -> SparseMatrix:
        return self._like(self.matrix.T.tocsr())

    @cached_property
    def lengths(self) -> Tensor:
        return self.weighted_sums(self.values).sqrt()

    def sum(self, dim: int) -> Tensor:
        rows = self if dim else self.T
        return (rows @ self.values.new_ones(rows.shape[1], 1))[:, 0]

    # The next three deal in tensors that are aligned with `values`.

    def spread(self, of_rows: Tensor) -> Tensor:
        """`of_rows[i]` for each value in row i."""
        return of_rows.index_select(0, self._rows)

    def gather(self, dense: Tensor, chosen: Tensor) -> Tensor:
        """`dense[j, chosen[i]]` for the value in row i and column j."""
        places = self.spread(chosen.to(self.columns)).add_(self.columns, alpha=dense.shape[1])
        return dense.reshape(-1).index_select(0, places)

    def weighted_sums(self, factors: Tensor) -> Tensor:
        """The sum of each row's values times their `factors`."""
        return self._product(self.values * factors, self.values.new_ones(self.shape[1], 1))[:, 0]

    @cached_property
    def _rows(self) -> Tensor:
        rows = np.arange(len(self), dtype=np.int32).repeat(np.diff(self.matrix.indptr))
        return torch.from_numpy(rows).to(self.device)

    def _product(self, values: Tensor, dense: Tensor) -> Tensor:
        # Each row is a weighted sum of rows of `dense`. This kernel is twice as fast as torch.sparse's.
        return embedding_bag(
            self.columns,
            dense.contiguous(),
            self.starts,
            mode="sum",
            per_sample_weights=values,
            include_last_offset=True,
        )

    def _like(self, matrix: csr_array) -> SparseMatrix:
        return SparseMatrix(matrix, self.device, self.dtype)


Matrix = SparseMatrix | Tensor


def with_values(matrix: csr_array, values: np.ndarray) -> csr_array:
    """Other values in the same places. SciPy's own elementwise functions sort the rows first."""
    return csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def singular_directions(x: Matrix, size: int, generator: torch.Generator) -> Tensor:
    """The first right singular vectors of x, as columns: `size` of them, or the rank if that is lower.

    Subspace iteration from a random start (Halko, Martinsson and Tropp 2011).
    """
    left = torch.randn(len(x), size + EXTRA_DIRECTIONS, generator=generator).to(x.device, x.dtype)
    for _ in range(POWER_ITERATIONS + 1):
        left = torch.linalg.qr(x @ (x.T @ left)).Q
    right = x.T @ left
    squares, rotation = torch.linalg.eigh(right.double().T @ right.double())
    rank = int((squares > ROUNDING * squares[-1]).sum())
    kept = squares.argsort(descending=True)[: min(size, rank)]
    return right @ (rotation[:, kept] * squares[kept].rsqrt()).to(right)
