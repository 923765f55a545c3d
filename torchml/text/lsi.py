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


class SparseMatrix:
    """A sparse matrix on any device, with the few methods of a tensor that categorising needs."""

    ndim = 2

    def __init__(self, matrix: csr_array, device: torch.device, dtype: torch.dtype) -> None:
        self.matrix, self.shape, self.device, self.dtype = matrix, matrix.shape, device, dtype
        self.starts = torch.from_numpy(matrix.indptr).to(device)
        self.columns = torch.from_numpy(matrix.indices).to(device)
        self.values = torch.from_numpy(matrix.data).to(device, dtype)

    def __matmul__(self, dense: Tensor) -> Tensor:
        # Each row is a weighted sum of rows of `dense`. This kernel is twice as fast as torch.sparse's.
        return embedding_bag(
            self.columns,
            dense.contiguous(),
            self.starts,
            mode="sum",
            per_sample_weights=self.values,
            include_last_offset=True,
        )

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Tensor) -> SparseMatrix:
        return self._like(self.matrix[rows.cpu().numpy()])

    @cached_property
    def T(self) -> SparseMatrix:
        return self._like(self.matrix.T.tocsr())

    def square(self) -> SparseMatrix:
        return self._like(with_values(self.matrix, self.matrix.data**2))

    def sum(self, dim: int) -> Tensor:
        rows = self if dim else self.T
        return (rows @ self.values.new_ones(rows.shape[1], 1))[:, 0]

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
    kept = squares.argsort(descending=True)[: min(size, int((squares > 1e-7 * squares[-1]).sum()))]
    return right @ (rotation[:, kept] * squares[kept].rsqrt()).to(right)
