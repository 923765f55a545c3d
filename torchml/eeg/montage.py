"""The types and positions that a file does not state, from the names of its channels."""

import re
from typing import Any

import mne
import numpy as np

from torchml.errors import InputError

STANDARD = "colin27_1005"  # the 10-20 system and its extensions
# EDF, BDF and EEGLAB files give every channel as EEG.
TYPES_BY_NAME = {
    "eog": r"eog|^(loc|roc)\b",
    "ecg": r"ecg|ekg",
    "emg": r"emg|^chin",
    "misc": r"^(resp|temp|sao2|spo2|pleth|pulse|gsr|eda|erg|exg|aux|misc|bio|gyro|acc"
    r"|photic|stim|trig|mark|event|count)",
}


def guess_types(recording: Any) -> None:
    """Retype the channels whose names say that they are not on the scalp, unless the file gives them a position."""
    types = {}
    for channel, kind in zip(recording.info["chs"], recording.get_channel_types(), strict=True):
        if kind not in ("eeg", "misc") or is_placed(channel):
            continue
        name = channel["ch_name"]
        matches = [guess for guess, pattern in TYPES_BY_NAME.items() if re.search(pattern, name, re.IGNORECASE)]
        if matches:
            types[name] = matches[0]
    recording.set_channel_types(types, on_unit_change="ignore", verbose="error")


def place_electrodes(recording: Any, montage: mne.channels.DigMontage | None = None) -> None:
    """Take positions from `montage`. Without one, keep the file's, or use the standard ones if most names are."""
    types = recording.get_channel_types()
    electrodes = [channel for channel, kind in zip(recording.info["chs"], types, strict=True) if kind == "eeg"]
    if montage is None and (not electrodes or any(map(is_placed, electrodes))):
        return
    known = (montage or mne.channels.make_standard_montage(STANDARD)).get_positions()
    places = {site_of(name): position for name, position in known.pop("ch_pos").items()}
    sites = {channel["ch_name"]: site_of(channel["ch_name"]) for channel in electrodes}
    found = {name: places[site] for name, site in sites.items() if site in places}
    if montage is not None and not found:
        raise InputError(f"the montage has none of the recording's channels: its names are like {montage.ch_names[:3]}")
    # Caps that number their electrodes, as BioSemi's A1 to D32 do, share a few names with the standard by chance.
    if montage is not None or len(found) > len(electrodes) / 2:
        recording.set_montage(mne.channels.make_dig_montage(found, **known), on_missing="ignore", verbose="error")


def site_of(name: str) -> str:
    """An electrode's name without what EDF files put around it. A bipolar pair keeps both of its sites.

    >>> [site_of(name) for name in ("Fp1.", "EEG FP1-REF", "Fp1-A2", "Fp1-F7")]
    ['fp1', 'fp1', 'fp1', 'fp1-f7']
    """
    return re.sub(r"^eeg[ _]*|-(ref|le|avg?|car|[am][12]|a1a2)$", "", name.lower().strip(". "))


def is_placed(channel: dict[str, Any]) -> bool:
    position = channel["loc"][:3]
    return bool(np.isfinite(position).all() and position.any())
