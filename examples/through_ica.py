"""An encoder that is trained through `functional.ica`: `python examples/through_ica.py`.

Each recording mixes three sources in its own way, and the sensors bend what they measure. The encoder learns to
straighten it, from nothing but how well the ICA that follows separates.
"""

import torch
from torch import nn

import torchml


def recordings(n):
    sources = torch.rand(n, 500, 3) * 2 - 1
    mixing = torch.eye(3) + 0.5 * torch.rand(n, 3, 3)
    return torch.sinh(2.5 * sources @ mixing.mT) / 10, sources


class Encoder(nn.Module):
    """One learned curve for all sensors."""

    def __init__(self):
        super().__init__()
        self.steepness = nn.Buffer(torch.logspace(-1, 1.5, 8))
        self.weights = nn.Parameter(torch.zeros(8))

    def forward(self, x):
        return x + torch.tanh(x[..., None] * self.steepness) @ self.weights


def separation(encoder, measured, sources):
    """The mean squared correlation of each true source with the best of those found."""
    codes = encoder(measured)
    found = (codes - codes.mean(1, keepdim=True)) @ torchml.functional.ica(codes).mT
    true = (sources - sources.mean(1, keepdim=True)) / sources.std(1, keepdim=True, correction=0)
    correlations = true.mT @ found / found.shape[1]
    return correlations.square().amax(-1).mean()


def main():
    torch.manual_seed(0)
    encoder, left_out = Encoder(), recordings(32)
    optimiser = torch.optim.Adam(encoder.parameters(), 0.2)
    before = separation(encoder, *left_out).item()
    for _ in range(40):
        optimiser.zero_grad()
        (-separation(encoder, *recordings(8))).backward()
        optimiser.step()
    return {"before": before, "after": separation(encoder, *left_out).item()}


if __name__ == "__main__":
    print(main())
