"""A fitted ICA together with its recording, as the labels and the sheets need it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from torchml.channels import positions_of, read_channels
from torchml.eeg.extra import mne
from torchml.eeg.montage import is_placed
from torchml.eeg.scalp import centred, flat_positions
from torchml.ica.recording import stages

FEWEST_PLACED = 4  # sensors, for a map of any use


class Scalp(NamedTuple):
    """The sensors of one type whose positions are known."""

    type: str
    positions: np.ndarray  # (sensors, 2), seen from above
    mixing: np.ndarray  # (sensors, components)


class Decomposition:
    """`sources` are (samples, components) of the whole `recording`, with NaN in the samples that do not count."""

    def __init__(self, model: nn.Module, recording: Any, names: list[str], sources: Tensor) -> None:
        self.model = model
        self.recording = recording
        self.names = names
        self.mixing = stages(model)[1].mixing.detach().cpu().double().numpy()
        self.rate = recording.info["sfreq"]
        self.whole = sources.cpu().numpy()
        self.kept = np.flatnonzero(~np.isnan(self.whole[:, 0]))
        self.sources = self.whole[self.kept]
        self.n_components = self.mixing.shape[1]
        self.seconds = len(self.kept) / self.rate

    @cached_property
    def scalp(self) -> Scalp | None:
        picks = positions_of(self.names, self.recording.ch_names)
        channels = [self.recording.info["chs"][pick] for pick in picks]
        types = np.array(self.recording.get_channel_types(picks))
        for kind in ("eeg", "mag"):
            shown = (types == kind) & [is_placed(channel) for channel in channels]
            if shown.sum() >= FEWEST_PLACED:
                positions = np.array([channel["loc"][:3] for channel in channels])
                return Scalp(kind, flat_positions(centred(positions[shown])), self.mixing[shown])
        return None

    def live_channels(self, kind: str) -> list[str]:
        """The good channels of this type. One that was not connected is flat, and is left out."""
        types = zip(self.recording.ch_names, self.recording.get_channel_types(), strict=True)
        names = [name for name, its in types if its == kind and name not in self.recording.info["bads"]]
        return [name for name in names if np.ptp(self._channel(name)) > 0]

    def as_raw(self, others: Sequence[str], seconds: float) -> mne.io.RawArray:
        """The first `seconds` of what the ICA saw, without gaps, beside the recording's `others` channels."""
        first = slice(round(seconds * self.rate))
        signals = [*self.mixing @ self.sources[first].T, *(self._channel(name)[first] for name in others)]
        info = mne.pick_info(self.recording.info, positions_of([*self.names, *others], self.recording.ch_names))
        return mne.io.RawArray(np.array(signals), info)

    def _channel(self, name: str) -> np.ndarray:
        return np.concatenate(read_channels(self.recording, [name]).sequences)[self.kept, 0]
