"""EEG and MEG through MNE, which the `eeg` extra installs."""

from torchml.errors import InputError

try:
    import mne as mne
    import mne_icalabel as mne_icalabel
except ModuleNotFoundError as error:
    raise InputError("EEG needs the eeg extra: in torchml's folder, run pip install '.[eeg]'") from error
