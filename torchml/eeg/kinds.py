"""What each component of a recording is: by ICLabel, and by MNE's comparisons with the eye and heart channels."""

from typing import Any

import mne
import numpy as np
import pandas as pd
from scipy import signal

from torchml.eeg import iclabel
from torchml.eeg.convert import to_mne
from torchml.eeg.decomposition import Decomposition
from torchml.eeg.montage import site_of

ARTEFACTS = ("eye", "heart", "muscle", "line")
SURE = 0.8  # ICLabel's probability that names an artefact: to remove brain activity is the worse mistake
EOG_CORRELATION = 0.6  # an eye channel also picks up the frontal brain, and its components correlate less than this
PHASE_LOCKING = 0.5  # to the heartbeat: MNE's own 0.3 also takes brain sources that carry a trace of the pulse
RISING_SPECTRUM = 0.93  # MNE's score for a typical muscle's slope. Its own 0.5 takes all flat noise if slope is all.
SLOW_SHARE = 0.2  # of a source's power, below EYE_HZ: with less, what correlates there is only a trace of it
FEWEST_ELECTRODES = 8  # for a scalp map that ICLabel can read
FOREHEAD = ("fp1", "fp2", "fpz", "af7", "af8")  # these stand in for an eye channel
HEARTBEAT_HZ, MUSCLE_HZ = (8, 16), (7, 45)  # MNE's bands
EYE_HZ = 10  # the top of the band in which MNE compares a source with an eye channel
FEWEST_BEATS = 20  # with fewer, any source can seem to keep step
BEAT_REACH = 0.5  # seconds on each side of a beat that are compared, as in MNE
COMPARED_SECONDS = 600  # hundreds of heartbeats and blinks, and MNE's methods are slow


def classify(found: Decomposition) -> pd.DataFrame:
    """A row for each component: its `kind`, the `evidence` for that, and ICLabel's probabilities where it can run."""
    table = pd.DataFrame({"kind": "other", "evidence": ""}, index=range(found.n_components))
    if found.seconds < iclabel.CORRELATION_SECONDS or found.n_components < 2 or found.rate <= 2 * HEARTBEAT_HZ[1]:
        return table
    scalp = found.scalp
    has_iclabel = scalp is not None and scalp.type == "eeg" and len(scalp.positions) >= FEWEST_ELECTRODES
    if scalp is not None and has_iclabel:
        table = _by_iclabel(iclabel.class_probabilities(scalp.mixing, scalp.positions, found.sources, found.rate))
    with mne.use_log_level("error"):
        for kind, components, evidence in _by_mne(found, stand_in_for_iclabel=not has_iclabel):
            table.loc[components, ["kind", "evidence"]] = kind, evidence
    return table


def _by_iclabel(probabilities: np.ndarray) -> pd.DataFrame:
    table = pd.DataFrame(probabilities, columns=iclabel.CLASSES)
    likeliest, probability = table.idxmax(axis=1), table.max(axis=1)
    kind = likeliest.where(likeliest.isin(ARTEFACTS) & (probability >= SURE), "other")
    evidence = [f"ICLabel: {name} {share:.0%}" for name, share in zip(likeliest, probability, strict=True)]
    return pd.DataFrame({"kind": kind, "evidence": evidence}).join(table.add_prefix("p_"))


def _by_mne(found: Decomposition, stand_in_for_iclabel: bool) -> list[tuple[str, list[int], str]]:
    """Kinds with their components and evidence. A later one overrules an earlier."""
    eyes, hearts = found.live_channels("eog"), found.live_channels("ecg")
    if not (eyes or hearts or stand_in_for_iclabel):
        return []
    raw = found.as_raw([*eyes, *hearts], COMPARED_SECONDS)
    ica = to_mne(found.model, found.recording.info)
    verdicts = []
    if stand_in_for_iclabel:
        eyes = eyes or [name for name in found.names if site_of(name) in FOREHEAD]
        muscles = _muscle(ica, raw, has_positions=found.scalp is not None)
        verdicts.append(("muscle", muscles, "MNE: the slope of the spectrum"))
    if hearts or "mag" in raw:  # MNE makes a heart channel of the magnetometers
        verdicts.append(("heart", _heart(ica, raw, next(iter(hearts), None)), "MNE: in step with the heartbeat"))
    if eyes:
        slow = [number for number in _eye(ica, raw, eyes) if _is_slow(found.sources[:, number], found.rate)]
        verdicts.append(("eye", slow, f"MNE: correlates with {', '.join(eyes)}"))
    return verdicts


def _eye(ica: Any, raw: Any, channels: list[str]) -> list[int]:
    components, _ = ica.find_bads_eog(raw, channels, EOG_CORRELATION, h_freq=EYE_HZ, measure="correlation")
    return components


def _is_slow(source: np.ndarray, rate: float) -> bool:
    frequencies, power = signal.periodogram(source, rate)
    return power[frequencies <= EYE_HZ].sum() >= SLOW_SHARE * power.sum()


def _heart(ica: Any, raw: Any, channel: str | None) -> list[int]:
    lowest, highest = HEARTBEAT_HZ
    beats, *_ = mne.preprocessing.find_ecg_events(raw, ch_name=channel, l_freq=lowest, h_freq=highest)
    if len(beats) < FEWEST_BEATS:
        return []
    # Given the recording itself, MNE would search for the beats again, which is the slowest part.
    epochs = mne.Epochs(raw, beats, tmin=-BEAT_REACH, tmax=BEAT_REACH, baseline=None, proj=False, preload=True)
    components, _ = ica.find_bads_ecg(epochs, ch_name=channel, threshold=PHASE_LOCKING)
    return components


def _muscle(ica: Any, raw: Any, has_positions: bool) -> list[int]:
    if raw.info["sfreq"] <= 2 * MUSCLE_HZ[1]:
        return []
    stricter = {} if has_positions else {"threshold": RISING_SPECTRUM}
    components, _ = ica.find_bads_muscle(raw, l_freq=MUSCLE_HZ[0], h_freq=MUSCLE_HZ[1], **stricter)
    return components
