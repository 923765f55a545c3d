"""The two commands that clean a recording of its blinks: `python -m experiments.benchmarks.eeg --data DIR`."""

import tempfile
from functools import partial
from pathlib import Path

import mne
import numpy as np
from scipy.signal import find_peaks

from experiments.benchmarks.harness import python, show
from experiments.benchmarks.inputs import arguments

BLINK_MICROVOLTS = 200
BLINK_SAMPLES = 80  # half a second, so that a blink counts once


def clean(path: Path, method: str, folder: Path, repeats: int) -> None:
    command = partial(python, "-m", "torchml")
    fitting = ["ica", path, "--method", method, "--out", folder / "run", "--overwrite"]
    cleaning = ["apply", folder / "run", path, "--remove", "eye", "--out", folder / "clean", "--overwrite"]
    show(f"torchml ica --method {method}", partial(command, *fitting), repeats)
    show("torchml apply", partial(command, *cleaning), repeats)

    recordings = [mne.io.read_raw(each, verbose="error") for each in (path, folder / "clean/cleaned_raw.fif")]
    front_before, front_after = (raw.get_data("Fp1.", units="uV")[0] for raw in recordings)
    blinks, _ = find_peaks(front_before, height=BLINK_MICROVOLTS, distance=BLINK_SAMPLES)
    share_left = np.abs(front_after[blinks]).mean() / front_before[blinks].mean()
    back = np.corrcoef(*(raw.get_data("Oz..")[0] for raw in recordings))[0, 1]
    print(f"{len(blinks)} blinks at Fp1 keep {share_left:.0%} of their size. Oz correlates by {back:.3f}.")


if __name__ == "__main__":
    options = arguments(__doc__, ["adaptive", "fastica"])
    for method in options.only:
        with tempfile.TemporaryDirectory() as scratch:
            clean(options.data / "signals/recordings/motor_64.edf", method, Path(scratch), options.repeats)
