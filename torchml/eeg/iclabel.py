"""ICLabel (Pion-Tonachini, Kreutz-Delgado and Makeig 2019), which tells what an EEG component is.

The network is mne-icalabel's. Its three inputs are computed here for all components at once, because mne-icalabel's
loop over the pixels takes three times as long as the ICA. The tests hold the two equal.
"""

import math

import numpy as np
import torch
from mne_icalabel.iclabel import run_iclabel
from scipy import fft, signal

from torchml.eeg.scalp import HEAD_RADIUS, scalp_maps

CLASSES = ("brain", "muscle", "eye", "heart", "line", "channel", "other")
MAP_SIDE = 32  # pixels
N_FREQUENCIES = 100  # 1 to 100 Hz
N_LAGS = 100  # in a second
PEAK = 0.99  # the network was trained on inputs scaled to this
MAINS = (50, 60)  # Hz
NOTCH_DEPTH = 5  # of a dip at the mains frequency that is taken for a notch filter's
CORRELATION_SECONDS = 3  # the length of a window
MOST_WINDOWS = 600  # more would hardly change a median or a mean
MICROVOLTS = 1e6  # in a volt


def class_probabilities(mixing: np.ndarray, positions: np.ndarray, sources: np.ndarray, rate: float) -> np.ndarray:
    """(components, CLASSES), from the mixing in volts, the electrodes' `flat_positions` and (samples, components)."""
    # The network learned from average-referenced maps of unit RMS, whose sources are in microvolts.
    maps = mixing - mixing.mean(0)
    amplitudes = np.sqrt(np.mean(maps**2, axis=0))
    images, spectra, correlations = features(maps, positions, sources * amplitudes * MICROVOLTS, rate)
    with torch.no_grad(), torch.random.fork_rng(devices=[]):  # building the network draws random weights
        return run_iclabel(images, spectra, correlations, backend="torch")


def features(maps: np.ndarray, positions: np.ndarray, sources: np.ndarray, rate: float) -> list[np.ndarray]:
    """The scalp maps, spectra and autocorrelations, with the components last, as `run_iclabel` takes them."""
    images = scalp_maps(maps, positions, MAP_SIDE)
    across = np.linspace(-HEAD_RADIUS, HEAD_RADIUS, MAP_SIDE)
    images[:, np.hypot(across[:, None], across) > HEAD_RADIUS] = 0
    images /= np.abs(images).max(axis=(1, 2), keepdims=True)
    signals = sources.T.astype(np.float32)
    planes = [images, _spectra(signals, int(rate))[:, None], _autocorrelations(signals, int(rate))[:, None]]
    return [PEAK * np.moveaxis(plane, 0, -1)[:, :, None].astype(np.float32) for plane in planes]


def _spectra(signals: np.ndarray, rate: int) -> np.ndarray:
    """The median power over windows of a second, as logarithms with a peak of 1."""
    taper = np.hamming(rate).astype(signals.dtype)
    power = np.abs(fft.rfft(_windows(signals, rate) * taper)[..., 1 : N_FREQUENCIES + 1]) ** 2
    density = np.median(power, axis=1) * 2 / (rate * np.sum(taper**2))
    if rate // 2 <= N_FREQUENCIES:  # the highest frequency has no mirror image to be doubled for
        density[:, -1] /= 2
    levels = 20 * np.log10(density + np.finfo(density.dtype).tiny)
    levels = np.pad(levels, [(0, 0), (0, N_FREQUENCIES - levels.shape[1])], mode="edge")
    for hertz in MAINS:
        below, at, above = levels[:, hertz - 2 : hertz + 1].T
        is_notched = np.minimum(below, above) - at > NOTCH_DEPTH
        levels[is_notched, hertz - 1] = ((below + above) / 2)[is_notched]
    return levels / np.abs(levels).max(axis=1, keepdims=True)


def _autocorrelations(signals: np.ndarray, rate: int) -> np.ndarray:
    length = CORRELATION_SECONDS * rate
    size = fft.next_fast_len(length + rate, real=True)  # padded, so that no lag of up to a second wraps round
    power = np.mean(np.abs(fft.rfft(_windows(signals, length), size)) ** 2, axis=1)
    sums = fft.irfft(power, size)[:, : rate + 1]
    overlap = 1 - np.arange(rate + 1) / length
    correlations = sums / (sums[:, :1] * overlap)
    return signal.resample_poly(correlations, N_LAGS, rate, axis=1)[:, 1 : N_LAGS + 1]


def _windows(signals: np.ndarray, length: int) -> np.ndarray:
    """(signals, windows, length). Each window overlaps half of the next, unless there would be too many."""
    n_windows = 2 * (signals.shape[1] // length) - 1
    starts = np.ceil(np.arange(n_windows) * length / 2).astype(int)
    starts = starts[:: math.ceil(n_windows / MOST_WINDOWS)]
    return np.lib.stride_tricks.sliding_window_view(signals, length, axis=1)[:, starts]
