"""A recording on its way through a filter and an ICA.

A filter smears a glitch over its neighbours and hides a flat stretch under ripples, so these are found first.
"""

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
from torchml.ica.screening import screen
from torchml.ica.spans import Span, outside
from torchml.pipeline import Pipeline


def stages(model: nn.Module) -> tuple[HighPass | None, ICA]:
    """The filter, if there is one, and the ICA."""
    match list(Pipeline.of(model)):
        case [ICA() as ica]:
            return None, ica
        case [HighPass() as high_pass, ICA() as ica]:
            return high_pass, ica
        case others:
            given = ", ".join(type(stage).__name__ for stage in others)
            raise InputError(f"the model must be an ICA, or a HighPass and an ICA, not {given}")


def screened(model: nn.Module, recording: Any) -> Any:
    """What to fit the model on: behind a filter, the rows with NaN in place of the flat and wild ones."""
    high_pass, ica = stages(model)
    if high_pass is None:
        return recording
    data = Pipeline.of(model).read(recording)
    return blanked(data, screen(data, ica.robust))


class Sources:
    """The sources that a fitted ICA, or a `HighPass` and an ICA, find in whatever `fit` takes.

    Attributes:
        data: All the rows. Only one with a gap is NaN.
        left_out: The stretches that a fit does not learn from, in order.
        sound: `data` with NaN in those stretches.
        names: Of the channels. They may be given, if the model does not know them.
    """

    @torch.no_grad()
    def __init__(self, model: nn.Module, recording: Any, names: Sequence[str] | None = None) -> None:
        self.model, self.recording = model, recording
        high_pass, self.ica = stages(model)
        self.ica.check()
        pipeline = Pipeline.of(model)
        self.names = list(names or pipeline.columns or (f"column_{n}" for n in range(self.ica.n_features)))
        data = pipeline.read(recording).to(self.ica.device)
        self.left_out = screen(data, self.ica.robust)
        if is_recording(recording):
            data = _with_bad_spans(model, recording)
        if high_pass:
            data = _filtered(high_pass, data, self.left_out).hold()
            without_drift = screen(blanked(data, self.left_out), self.ica.robust)
            self.left_out = sorted(self.left_out + [span for span in without_drift if span.reason != "missing"])
        self.data = data.map(self.ica).hold()
        self.sound = blanked(self.data, self.left_out)
        self.labels = [f"source_{number}" for number in range(self.data.n_features)]


@torch.no_grad()
def without(
    model: nn.Module, recording: Any, components: Sequence[int], above: float = 0, filtered: bool = False
) -> Data:
    """A recording less some components. Rows with a gap, flat ones and glitches are left as they are.

    The rows are computed as they are read, by `.blocks()` or `.collect()`.

    Args:
        model: A fitted ICA, or a `HighPass` and an ICA.
        recording: Whatever `fit` takes.
        components: Their numbers.
        above: With a filter, take away only what they have above so many Hz, so that drift and offsets stay.
        filtered: Put the recording through the model's filter first.
    """
    high_pass, ica = stages(model)
    chosen = sorted(set(components))
    ica.remove(ica.whitening.mean, chosen)  # which checks the numbers
    unmixing, mixing = ica.unmixing[chosen].double(), ica.mixing[:, chosen].double()
    data = _with_bad_spans(model, recording)
    spans = _faults(data, ica, chosen)
    if high_pass and filtered:
        data = _filtered(high_pass, data, spans)
    slow = HighPass(above, high_pass.rate) if high_pass and above and chosen else None

    def less(marked: Tensor) -> Tensor:
        sources = (_blank(marked).double() - ica.whitening.mean) @ unmixing.T
        sources = slow(sources) if slow else sources
        return (marked[:, :-1] - sources.nan_to_num(0) @ mixing.T).to(marked.dtype)

    return _marked(data, spans).map(less, slow.context if slow else 0)


def blanked(data: Data, spans: list[Span]) -> Data:
    """The rows, with NaN in the spans."""
    if not spans:
        return data
    return _marked(data, spans).map(_blank).named(data.columns).measured_in(data.units)


def _faults(data: Data, ica: ICA, components: list[int]) -> list[Span]:
    """The stretches that are no use to a fit, less the wild ones that are only events of those components.

    A short recording may hold too few blinks or beats to show that they recur, but the model knows their direction.
    """
    spans = screen(data, ica.robust)
    if not any(span.reason == "wild" for span in spans):
        return spans
    rest = data.map(lambda x: ica.remove(x, components))
    is_sound = outside(screen(rest), len(data))
    return [span for span in spans if span.reason != "wild" or not is_sound[span.start : span.stop].all()]


def _with_bad_spans(model: nn.Module, recording: Any) -> Data:
    """All the rows: also those that an MNE recording has annotated as bad."""
    pipeline = Pipeline.of(model)
    if is_recording(recording):
        recording = read_channels(recording, pipeline.columns, blank_bad_spans=False)
    return pipeline.read(recording).to(pipeline.device)


def _filtered(high_pass: HighPass, data: Data, spans: list[Span]) -> Data:
    """The rows less a drift that the spans have no part in."""
    return _marked(data, spans).map(partial(_less_drift, high_pass), high_pass.context)


def _less_drift(high_pass: HighPass, marked: Tensor) -> Tensor:
    return (marked[:, :-1] - high_pass.drift(_blank(marked))).to(marked.dtype).contiguous()


def _marked(data: Data, spans: list[Span]) -> Data:
    """With a last column that is 0 in the spans and 1 elsewhere, so that a filter's blocks know where they are."""
    return data.with_column(outside(spans, len(data)))


def _blank(marked: Tensor) -> Tensor:
    return marked[:, :-1].where(marked[:, -1:] > 0, torch.nan)
