"""Grey-level co-occurrence matrices and their features (Haralick, Shanmugam and Dinstein 1973)."""

import torch
from torch import Tensor, nn

FEATURES = ("contrast", "correlation", "energy", "homogeneity", "entropy")


class Cooccurrence(nn.Module):
    """Counts C[i, j] of the pixels at level i whose neighbour is at level j.

    Args:
        n_levels: The images hold whole numbers from 0 to `n_levels - 1`.
        offset: Where the neighbour lies, in rows down and columns to the right.

    >>> Cooccurrence(2)(torch.tensor([[0, 0, 1], [1, 1, 1]]))
    tensor([[1, 1],
            [0, 2]])
    """

    def __init__(self, n_levels: int = 8, offset: tuple[int, int] = (0, 1)) -> None:
        super().__init__()
        self.n_levels, self.offset = n_levels, offset

    def forward(self, levels: Tensor) -> Tensor:
        """(..., height, width) to (..., n_levels, n_levels)."""
        pixels = neighbours = levels
        for axis, step in zip((-2, -1), self.offset, strict=True):
            step = max(-levels.shape[axis], min(step, levels.shape[axis]))
            length = levels.shape[axis] - abs(step)
            pixels = pixels.narrow(axis, max(-step, 0), length)
            neighbours = neighbours.narrow(axis, max(step, 0), length)
        # One histogram serves the batch: each image has its own stretch of bins.
        batch, cells = levels.shape[:-2], self.n_levels**2
        n_bins = batch.numel() * cells
        dtype = torch.int16 if n_bins < 2**15 else torch.int64
        starts = torch.arange(0, n_bins, cells, dtype=dtype, device=levels.device).view(*batch, 1, 1)
        bins = neighbours.to(dtype).add(pixels.to(dtype), alpha=self.n_levels).add_(starts)
        return bins.flatten().bincount(minlength=n_bins).view(*batch, self.n_levels, self.n_levels)


def cooccurrence_features(counts: Tensor) -> Tensor:
    """The five `FEATURES` of matrices (..., levels, levels), as MATLAB defines them, with entropy in bits.

    A constant image has correlation 1.
    """
    p = counts / counts.sum((-2, -1), keepdim=True).clamp(min=torch.finfo(torch.float32).tiny)
    j = torch.arange(p.shape[-1], dtype=p.dtype, device=p.device)
    i = j[:, None]

    def mean(values: Tensor) -> Tensor:
        return (p * values).sum((-2, -1), keepdim=True)

    di, dj = i - mean(i), j - mean(j)
    spread = (mean(di**2) * mean(dj**2)).sqrt()
    correlation = torch.where(spread > 0, mean(di * dj) / spread, 1)
    entropy = -mean(p.where(p > 0, 1).log2())
    features = [mean((i - j) ** 2), correlation, mean(p), mean(1 / (1 + (i - j).abs())), entropy]
    return torch.cat(features, dim=-1).squeeze(-2)
