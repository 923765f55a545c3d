"""How well a map fills gaps, measured on cells that are hidden from it."""

import torch
from torch import Tensor

from torchml.data import Data
from torchml.tables.map import TableMap

MEASURED_ROWS = 20_000
HIDDEN_SHARE = 0.1


def imputation_errors(model: TableMap, data: Data) -> dict[str, float]:
    """Hide a tenth of the known cells from a second map, and compare its guesses with those that need no map.

    Numbers get the root mean square error in standard deviations, on the scale that the map sees. Categories get
    the share that is right. A measure is left out if no cell of its kind was hidden.
    """
    preparer = model.preparer
    x = data[data.draw(MEASURED_ROWS)].to(model.device)
    known = ~x.isnan()
    hidden = known & (torch.rand(x.shape, generator=data.generator(1)) < HIDDEN_SHARE).to(x.device)
    hidden &= (known & ~hidden).any(0)  # a column keeps at least one cell
    truth, rest = preparer.clipped(x), preparer.clipped(x.masked_fill(hidden, torch.nan))
    second = model.som.unfitted()
    second.fit_to(second.read(rest).seeded(data.seed))
    by_map, by_mean = second.impute(rest), rest.nanmean(0).expand_as(rest)

    is_number = torch.tensor([words is None for words in preparer.words], device=x.device)
    numbers, categories = (hidden & is_number)[:, preparer.owners], hidden & ~is_number
    spread = (truth - truth.nanmean(0)).square().nanmean(0).sqrt()

    def error(guess: Tensor) -> Tensor:
        return ((guess - truth) / spread)[numbers].square().nanmean().sqrt()

    def accuracy(guess: Tensor) -> Tensor:
        return (preparer.inverse(guess) == x)[categories].double().mean()

    found = {
        "imputation_rmse": error(by_map),
        "column_mean_rmse": error(by_mean),
        "imputation_accuracy": accuracy(by_map),
        "commonest_word_accuracy": accuracy(by_mean),
    }
    return {name: value.item() for name, value in found.items() if value.isfinite()}
