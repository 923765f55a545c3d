"""Taking components out of a recording whose ICA was fitted behind a high-pass filter."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from torchml.channels import is_recording, read_channels
from torchml.data import Data
from torchml.errors import InputError
from torchml.ica.base import ICA
from torchml.ica.highpass import HighPass
from torchml.pipeline import Pipeline

GLITCH = 50  # standard deviations of a source: beyond the largest blinks, and enough to bend an estimate of the drift


def stages(model: nn.Module) -> tuple[HighPass | None, ICA]:
    """The filter, if there is one, and the fitted ICA."""
    match list(Pipeline.of(model)):
        case [ICA() as ica]:
            high_pass = None
        case [HighPass() as high_pass, ICA() as ica]:
            pass
        case others:
            given = ", ".join(type(stage).__name__ for stage in others)
            raise InputError(f"the model must be an ICA, or a HighPass and an ICA, not {given}")
    ica.check()
    return high_pass, ica


@torch.no_grad()
def without(model: nn.Module, recording: Any, components: Sequence[int], above: float = 0) -> Data:
    """The unfiltered `recording` less what those components have `above` so many Hz. Slower drift and offsets stay.

    It takes whatever `fit` does. The rows are computed as they are read, by `.blocks()` or `.collect()`. A row with a
    gap has no sources, and stays as it is.
    """
    high_pass, ica = stages(model)
    if is_recording(recording):  # its bad spans are cleaned too
        recording = read_channels(recording, Pipeline.of(model).columns, blank_bad_spans=False)
    data = Pipeline.of(model).read(recording).to(ica.device)
    chosen = sorted(set(components))
    ica.remove(ica.whitening.mean, chosen)  # which checks the numbers
    unmixing, mixing = ica.unmixing[chosen].detach().double(), ica.mixing[:, chosen].detach().double()

    def less(x: Tensor, slow: HighPass | None = None) -> Tensor:
        sources = (x.double() - ica.whitening.mean) @ unmixing.T
        if high_pass and slow:
            is_glitch = high_pass(sources).abs() > GLITCH
            sources = sources - slow.drift(sources.masked_fill(is_glitch, torch.nan))
        return (x - sources.nan_to_num(0) @ mixing.T).to(x.dtype)

    if not (high_pass and above and chosen):
        return data.map(less)
    slow = HighPass(above, high_pass.rate)
    return data.map(partial(less, slow=slow), high_pass.context + slow.context)
