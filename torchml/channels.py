"""The channels of MNE's `Raw` and `Epochs`, through their own methods, so that MNE is never imported."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from torchml.errors import InputError

# The types that MNE's own ICA decomposes, each with a typical size in MNE's units. Eye, heart and trigger channels are
# not among them.
SIGNAL_TYPES = {
    "eeg": 2e-5,
    "mag": 5e-13,
    "grad": 1e-11,
    "seeg": 1e-4,
    "ecog": 1e-4,
    "dbs": 1e-4,
    "csd": 2e-2,
    "hbo": 1e-5,
    "hbr": 1e-5,
}


class Channels(NamedTuple):
    sequences: list[np.ndarray]  # (samples, channels): a whole `Raw`, or one epoch
    names: list[str]
    units: list[float]


def is_recording(inputs: Any) -> bool:
    """Whether it is a `Raw`, `Epochs`, or a list of them."""
    first = inputs[0] if isinstance(inputs, list | tuple) and inputs else inputs
    return hasattr(first, "get_channel_types") and hasattr(first, "get_data")


def read_channels(inputs: Any, names: Sequence[str] = (), blank_bad_spans: bool = True) -> Channels:
    """The channels `names`, by default the `good_channels` of the first recording. Blanked spans are NaN."""
    recordings = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    names = list(names) or good_channels(recordings[0].info)
    rejection = "NaN" if blank_bad_spans else None
    sequences = []
    for recording in recordings:
        picks = positions_of(names, recording.ch_names)
        if is_epoched(recording):
            sequences += [epoch.T for epoch in recording.get_data(picks, verbose="error")]
        else:
            sequences.append(recording.get_data(picks, reject_by_annotation=rejection, verbose="error").T)
    return Channels(sequences, names, units_of(recordings[-1].get_channel_types(picks)))


def good_channels(info: Any) -> list[str]:
    """The names of the brain's channels that are not marked bad."""
    types = dict(zip(info["ch_names"], info.get_channel_types(), strict=True))
    names = [name for name in types if types[name] in SIGNAL_TYPES and name not in info["bads"]]
    if not names:
        raise InputError(f"the recording has no good channel of these types: {', '.join(SIGNAL_TYPES)}")
    return names


def units_of(types: Sequence[str]) -> list[float]:
    return [SIGNAL_TYPES.get(kind, SIGNAL_TYPES["eeg"]) for kind in types]


def positions_of(names: Sequence[str], channels: Sequence[str]) -> list[int]:
    if missing := [name for name in names if name not in channels]:
        raise InputError(f"the model was fitted on {len(names)} channels, and the recording lacks {missing}")
    return [channels.index(name) for name in names]


def is_epoched(recording: Any) -> bool:
    return hasattr(recording, "drop_log")
