"""MNE, or one line that says how to get it."""

from importlib.util import find_spec

from torchml.errors import InputError

if not (find_spec("mne") and find_spec("mne_icalabel")):
    raise InputError("EEG needs the eeg extra: in torchml's folder, run pip install '.[eeg]'")

import mne as mne
