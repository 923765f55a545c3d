"""Electrodes that were not connected, or that picked up only noise."""

import numpy as np

from torchml.channels import positions_of
from torchml.eeg.decomposition import Decomposition

FLAT = 1e-3  # of the median electrode's amplitude
LOUD = 3  # times that amplitude
UNRELATED = 0.4  # a correlation: the skull spreads any real source, even a blink, over several electrodes
FEWEST_ELECTRODES = 8  # fewer may lie too far apart to share anything


def faulty_channels(found: Decomposition) -> tuple[list[str], list[str]]:
    """The names of the fitted EEG channels that are flat, and of those that are loud and unlike every other."""
    types = found.recording.get_channel_types(positions_of(found.names, found.recording.ch_names))
    is_electrode = np.array(types) == "eeg"
    if is_electrode.sum() < FEWEST_ELECTRODES:
        return [], []
    names, mixing = np.array(found.names)[is_electrode], found.mixing[is_electrode]
    # The sources have unit variance and hardly correlate, so mixing mixing^T is about the channels' covariance.
    amplitudes = np.linalg.norm(mixing, axis=1)
    usual = np.median(amplitudes)
    is_flat = amplitudes <= FLAT * usual
    directions = mixing / np.where(is_flat, np.inf, amplitudes)[:, None]
    correlations = np.abs(directions @ directions.T)
    np.fill_diagonal(correlations, 0)
    is_noisy = (amplitudes > LOUD * usual) & (correlations.max(axis=1) < UNRELATED)
    return names[is_flat].tolist(), names[is_noisy].tolist()
