"""The components of an EEG or MEG recording: what each is, and a sheet to judge it by."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy import signal
from torch import Tensor

from torchml.eeg.convert import to_mne
from torchml.eeg.decomposition import Decomposition
from torchml.eeg.faults import faulty_channels
from torchml.eeg.kinds import ARTEFACTS, classify
from torchml.eeg.scalp import HEAD_RADIUS, scalp_maps
from torchml.ica.recording import Sources
from torchml.plots import eeg as plots
from torchml.reports.ica import cautions, ica_report
from torchml.reports.report import Report

MAP_SIDE = 96  # pixels
HIGHEST_HZ = 80  # of a spectrum: above both mains frequencies
SPECTRUM_SECONDS = 2  # of a window, which resolves half a hertz
SPECTRUM_SAMPLES = 2**18  # enough for a smooth spectrum
ACTIVITY_POINTS = 300
TELLING = 0.75  # the quantile of the stretches' peaks that a trace shows: it has the blinks, and is not the one fault
LIKELY = 0.5  # by ICLabel: more than all other kinds together
MOST_STACKED = 8  # sheets on the page's open part. Later sources are too weak to matter much.
ARTEFACTS_CAPTION = (
    "The sheets of the strongest artefacts, marked or likely. Every source's sheet is under the last figure. "
    "To correct a kind, edit components.csv."
)
MAPS_CAPTION = (
    "Scalp maps from above, with the nose at the top and the mean of the electrodes as white. Blinks lie at the front, "
    "side glances on both temples with opposite signs, muscles at the rim, and the heart is a slope across the head."
)


def eeg_report(sources: Sources, stability: Tensor | None = None) -> Report:
    """`ica_report` for the `Sources` of an MNE `Raw` or `Epochs`, with each component's kind and sheet."""
    found = Decomposition(sources.model, sources.recording, sources.names, sources.sound[:])
    report = ica_report(sources, found.rate, stability)
    table = pd.DataFrame(report.tables["components.csv"]).join(classify(found))
    table.insert(1, "kind", table.pop("kind"))
    report.tables["components.csv"] = table
    marked = {kind: table.index[table["kind"] == kind].tolist() for kind in ARTEFACTS}
    likely = _likely(table)
    report.metrics["kinds"] = marked
    report.findings = _findings(found, marked, likely) + cautions(table, sources, found.rate)

    maps = None
    figures: dict[str, Any] = {}
    if found.scalp is not None:
        maps = scalp_maps(found.scalp.mixing - found.scalp.mixing.mean(0), found.scalp.positions, MAP_SIDE)
        figures["components.png"] = plots.scalp_maps(maps, table["kind"].tolist())
    sheets = list(_sheets(found, table, maps))
    if to_judge := sorted(chain(*marked.values(), *likely.values())):
        figures["artefacts.png"] = plots.stacked([sheets[number] for number in to_judge[:MOST_STACKED]])
    named_sheets = {f"sheets/{name}.png": sheet for name, sheet in zip(sources.labels, sheets, strict=True)}
    report.figures = figures | report.figures | named_sheets
    report.captions |= {"components.png": MAPS_CAPTION, "artefacts.png": ARTEFACTS_CAPTION}
    if found.n_components > 1:
        report.outputs["model-ica.fif"] = partial(to_mne(found.model, found.recording.info).save, verbose="error")
    return report


def _likely(table: pd.DataFrame) -> dict[str, list[int]]:
    """The unmarked components that ICLabel leans toward calling an artefact, by kind."""
    unmarked = table[table["kind"] == "other"]
    return {kind: unmarked.index[unmarked[f"p_{kind}"] > LIKELY].tolist() for kind in ARTEFACTS if f"p_{kind}" in table}


def _findings(found: Decomposition, marked: dict[str, list[int]], likely: dict[str, list[int]]) -> list[str]:
    findings = [f"Artefacts among the {found.n_components} sources: {_listed(marked) or 'none that is certain'}"]
    if any(likely.values()):
        findings.append(f"Likely artefacts that are not marked, for you to judge by their sheets: {_listed(likely)}")
    if found.scalp is None:
        findings.append("Without the electrodes' positions there are no scalp maps and few kinds: give a montage")
    flat, noisy = faulty_channels(found)
    if flat:
        findings.append(f"Flat channels: {', '.join(flat)}. Unless one is the reference, ignore them and fit again")
    if noisy:
        findings.append(f"Noisy channels, which distort the scalp maps: {', '.join(noisy)}. Ignore them and fit again")
    return findings


def _listed(by_kind: dict[str, list[int]]) -> str:
    """The numbers come first, since "eye 0" reads as a count.

    >>> _listed({"eye": [0], "heart": [], "muscle": [41, 45]})
    '0 (eye); 41, 45 (muscle)'
    """
    return "; ".join(f"{', '.join(map(str, numbers))} ({kind})" for kind, numbers in by_kind.items() if numbers)


def _sheets(found: Decomposition, table: pd.DataFrame, maps: np.ndarray | None) -> Iterator[Any]:
    frequencies, spectra = _spectra(found)
    activity = _activity(found.whole)
    electrodes = None if found.scalp is None else found.scalp.positions / HEAD_RADIUS
    sheet = plots.Sheet(electrodes, frequencies, found.rate, len(found.whole) / found.rate)
    for number, row in enumerate(table.to_dict("records")):
        start, trace = _telling_trace(found, number)
        yield sheet.draw(
            plots.Component(
                title=f"Source {number}: {row['kind']}",
                kind=row["kind"],
                details=_details(row, found.names[np.abs(found.mixing[:, number]).argmax()]),
                scalp_map=None if maps is None else maps[number],
                spectrum=spectra[number],
                start=start,
                trace=trace,
                activity=activity[:, number],
            )
        )


def _details(row: dict[Any, Any], strongest: str) -> str:
    details = [
        row["evidence"],
        f"{row['variance_explained']:.1%} of the variance",
        f"kurtosis {row['kurtosis']:.1f}",
        f"strongest at {strongest.rstrip('.')}",
    ]
    if "stable" in row:
        details.append(f"{'stable' if row['stable'] else 'UNSTABLE'} ({row['stability']:.2f})")
    return " · ".join(filter(None, details))


def _spectra(found: Decomposition) -> tuple[np.ndarray, np.ndarray]:
    """The frequencies, and (components, frequencies) in dB below each component's peak."""
    signals = found.sources[:SPECTRUM_SAMPLES].T.astype(np.float32)
    window = min(round(SPECTRUM_SECONDS * found.rate), signals.shape[1])
    frequencies, power = signal.welch(signals, found.rate, nperseg=window)
    shown = frequencies <= HIGHEST_HZ
    shares = power[:, shown] / power[:, shown].max(axis=1, keepdims=True)
    return frequencies[shown], 10 * np.log10(shares + np.finfo(shares.dtype).tiny)


def _activity(sources: np.ndarray) -> np.ndarray:
    """The RMS of each source in equal stretches, or NaN where a stretch has a gap."""
    stretches = np.array_split(sources, min(ACTIVITY_POINTS, len(sources)))
    return np.sqrt([np.mean(stretch**2, axis=0) for stretch in stretches])


def _telling_trace(found: Decomposition, component: int) -> tuple[float, np.ndarray]:
    """The time at which it starts, and the values."""
    source = found.sources[:, component]
    length = min(round(plots.TRACE_SECONDS * found.rate), len(source))
    stretches = source[: len(source) // length * length].reshape(-1, length)
    chosen = np.abs(stretches).max(axis=1).argsort()[round(TELLING * (len(stretches) - 1))]
    return found.kept[chosen * length] / found.rate, stretches[chosen]
