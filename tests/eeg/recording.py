"""A made-up EEG with known sources."""

import mne
import numpy as np
from scipy import signal

RATE, SECONDS = 128, 40
NAMES = ["Fp1", "Fp2", "F7", "Fz", "F8", "C3", "Cz", "C4", "P3", "P4", "O1", "O2"]
BLINKS = (np.arange(2, SECONDS - 1, 3.1) * RATE).astype(int)


def pulses(times, width):
    return np.exp(-(((np.arange(RATE * SECONDS)[:, None] - times) / (width * RATE)) ** 2)).sum(1)


def made_up(seed=0):
    """Blinks, a heartbeat and patches of brain, beside eye, heart and trigger channels. Also the brain's part alone."""
    random, n = np.random.default_rng(seed), RATE * SECONDS
    montage = mne.channels.make_standard_montage("colin27_1005")
    places = np.array([montage.get_positions()["ch_pos"][name] for name in NAMES])
    blinks, beats = pulses(BLINKS, 0.08), pulses(np.arange(0.4, SECONDS, 0.83) * RATE, 0.015)
    envelopes = np.exp(0.7 * random.normal(size=(10, SECONDS * 2))).repeat(RATE // 2, axis=1)
    rhythms = signal.lfilter([1], [1, -1.5, 0.75], random.normal(size=(10, n)) * envelopes)
    patches = np.exp(-np.linalg.norm(places[:, None] - places[2:], axis=2) / 0.05)
    brain = 3e-6 * patches @ rhythms
    forehead = np.exp(-np.linalg.norm(places - [0, 0.1, -0.02], axis=1) / 0.05)
    eeg = brain + 6e-4 * np.outer(forehead, blinks) + 8e-4 * np.outer(places[:, 0], beats)
    others = [4e-4 * blinks + 1e-6 * rhythms[0], 1e-3 * beats, (np.arange(n) % 500 == 9) * 7.0]
    info = mne.create_info([*NAMES, "VEOG", "ECG", "STI"], RATE, ["eeg"] * len(NAMES) + ["eog", "ecg", "stim"])
    raw = mne.io.RawArray(np.vstack([eeg, others]), info, verbose="error").set_montage(montage)
    return raw.set_annotations(mne.Annotations([3, 11], [0, 0.5], ["left", "right"])), brain
