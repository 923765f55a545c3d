"""Public EEG recordings, as a user of MNE has them when it is time for ICA."""

from pathlib import Path

import mne
import numpy as np

# Each file, and the sample at which its flat end begins. That is cut for everybody, since only we would leave it out.
RECORDINGS = {
    "arithmetic-00": ("arithmetic_00.edf", 30_007),
    "arithmetic-05": ("arithmetic_05.edf", 30_008),
    "eeglab": ("eeglab_data.set", 30_503),
    "motor": ("motor_64.edf", 19_920),
}


def recording(data: Path, name: str) -> np.ndarray:
    """(samples, channels) in volts and float64, filtered above 1 Hz, as the transpose of MNE's own array."""
    file, n_samples = RECORDINGS[name]
    raw = mne.io.read_raw(data / "signals/recordings" / file, preload=True, verbose="error")
    raw.crop(tmax=raw.times[n_samples - 1])
    return raw.filter(1, None, verbose="error").get_data().T
