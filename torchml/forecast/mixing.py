"""How much each member of the forecaster counts, by its errors on held-out steps."""

from itertools import product

import torch
from torch import Tensor

from torchml.data import block_values

# The members, and the logarithm of each one's prior odds. The shared model is tested before it has learned from the
# latest steps, which slights it. The dedicated ones were chosen on the held-out steps, which flatters them.
MEMBERS = {"damped": 0.0, "theta": -3.0, "shared": 2.0, "dedicated": -6.0}
PARTS = 8  # into which a mix is divided
MOST_EVIDENCE = 300  # independent errors. The future differs from the past by more than the luck that is then left.
LARGEST_ERROR = 50.0  # scales: what no member could foresee should not decide between them
LEAST_SHARE = 0.03


def mix(errors: dict[str, Tensor], weights: Tensor, tolerances: Tensor, evidence: float) -> Tensor:
    """The shares (MEMBERS, columns): the mean of all mixes, each weighted by prior x loss^-evidence.

    A few held-out errors leave the shares near their prior, and many pick the best mix.

    Args:
        errors: (origins, horizon, columns) in scales, for those of the `MEMBERS` that are at hand.
        weights: Of the errors.
        tolerances: Errors below this count as squares, and larger ones by their size.
        evidence: How many independent errors they amount to.
    """
    stacked = torch.stack(list(errors.values()))
    parts = [each for each in product(range(PARTS + 1), repeat=len(errors)) if sum(each) == PARTS]
    mixes = stacked.new_tensor(parts) / PARTS
    losses = []
    for block in mixes.split(max(block_values(stacked.device) // max(weights.numel(), 1), 1)):
        squares = torch.tensordot(block, stacked, 1).clamp_(-LARGEST_ERROR, LARGEST_ERROR).square_()
        huber = squares / ((squares + tolerances.square()).sqrt_() + tolerances)
        losses.append((huber * weights).sum((1, 2)))
    prior = mixes @ stacked.new_tensor([MEMBERS[name] for name in errors])
    log_losses = (torch.cat(losses).double() + 1e-300).log()
    posterior = (prior[:, None] - min(evidence, MOST_EVIDENCE) * log_losses).softmax(0)
    shares = mixes.T @ posterior.to(mixes.dtype)
    shares = shares.where(shares > LEAST_SHARE, 0)
    by_name = dict(zip(errors, shares / shares.sum(0), strict=True))
    return torch.stack([by_name.get(name, torch.zeros_like(shares[0])) for name in MEMBERS])
