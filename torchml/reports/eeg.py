"""The components of an EEG or MEG recording: what each is, and a sheet to judge it by."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import signal
from torch import Tensor

from torchml.eeg.convert import to_mne
from torchml.eeg.decomposition import Decomposition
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
    by_kind = {kind: table.index[table["kind"] == kind].tolist() for kind in ARTEFACTS}
    report.metrics["kinds"] = by_kind
    report.findings = _findings(found, table, by_kind) + cautions(table, sources, found.rate)

    maps = None
    if found.scalp is not None:
        maps = scalp_maps(found.scalp.mixing - found.scalp.mixing.mean(0), found.scalp.positions, MAP_SIDE)
        report.figures = {"components.png": plots.scalp_maps(maps, table["kind"].tolist()), **report.figures}
        report.captions["components.png"] = MAPS_CAPTION
    for name, sheet in zip(sources.labels, _sheets(found, table, maps), strict=True):
        report.figures[f"sheets/{name}.png"] = sheet
    if found.n_components > 1:
        report.outputs["model-ica.fif"] = partial(to_mne(found.model, found.recording.info).save, verbose="error")
    return report


def _findings(found: Decomposition, table: pd.DataFrame, by_kind: dict[str, list[int]]) -> list[str]:
    named = [f"{kind} {', '.join(map(str, numbers))}" for kind, numbers in by_kind.items() if numbers]
    findings = [f"Artefacts among the {found.n_components} components: {'; '.join(named) or 'none that is certain'}"]
    unmarked = table[table["kind"] == "other"]
    likely = [
        f"{number} ({kind})"
        for kind in ARTEFACTS
        if f"p_{kind}" in table
        for number in unmarked.index[unmarked[f"p_{kind}"] > LIKELY]
    ]
    if likely:
        findings.append(f"Likely artefacts that are not marked, for you to judge by their sheets: {', '.join(likely)}")
    if found.scalp is None:
        findings.append("The electrodes' positions are unknown, so there are no scalp maps, and few kinds can be told")
    return findings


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
