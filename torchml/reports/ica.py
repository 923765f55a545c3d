"""What an ICA found in a recording."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from torchml.data import Data
from torchml.ica.recording import Sources
from torchml.ica.stability import STABLE
from torchml.plots.signals import traces
from torchml.reports.report import Report

PLOTTED_ROWS, PLOTTED_SOURCES = 200_000, 32
SPIKY = 5  # a kurtosis well above that of ordinary peaked signals, such as the Laplace density's 3
SUMMARY = ("rows", "rows_left_out", "components", "converged")  # the metrics that subjects are listed with
REASONS = {"missing": "missing or marked bad", "flat": "flat", "wild": "glitches or corrupted"}
CAPTIONS = {
    "sources.png": "The sources over time, each scaled to fill its own band.",
    "components.csv": "Rare, large events such as blinks and heartbeats have a high kurtosis; a steady hum has -1.5.",
    "left_out.csv": "The rows from start up to stop, counted from 0, were not learned from. They keep their place.",
    "mixing.csv": "How much of each source is in each channel, in the channel's own units.",
}


@torch.no_grad()
def ica_report(sources: Sources, rate: float | None = None, stability: Tensor | None = None) -> Report:
    """Each source's share of the variance, shape and mixing.

    Args:
        sources: `Sources(model, recording)`.
        rate: Samples a second.
        stability: From `torchml.stability`.
    """
    ica, data, labels = sources.ica, sources.sound, sources.labels
    skew, kurtosis = _skew_and_kurtosis(data)
    columns = {"variance_explained": ica.explained, "kurtosis": kurtosis, "skew": skew}
    table = pd.DataFrame({name: values.float().cpu().numpy() for name, values in columns.items()})
    table = table.reset_index(names="component")
    if stability is not None:
        table["stability"] = stability.float().cpu().numpy()
        table["stable"] = table["stability"] >= STABLE
    mixing = pd.DataFrame(ica.mixing.cpu().numpy(), index=sources.names, columns=labels)
    shown = data.map(lambda y: y[:, :PLOTTED_SOURCES])[:PLOTTED_ROWS]
    report = Report(
        "Independent components",
        findings=[*_overview(table, len(mixing)), *cautions(table, sources, rate)],
        metrics={"rows": len(data), "components": len(table), "variance_explained": float(ica.explained.sum())},
        tables={"components.csv": table, "mixing.csv": mixing.reset_index(names="channel")},
        figures={"sources.png": traces(shown, labels[:PLOTTED_SOURCES], rate)},
        captions=dict(CAPTIONS),
    )
    report.metrics["rows_left_out"] = sum(span.stop - span.start for span in sources.left_out)
    if sources.left_out:
        spans = pd.DataFrame(sources.left_out)
        if rate:
            spans = spans.assign(onset=spans["start"] / rate, duration=(spans["stop"] - spans["start"]) / rate)
        report.tables["left_out.csv"] = spans
    return report


def subjects_report(subjects: Mapping[str, Mapping[str, Any]]) -> Report:
    """A row for each subject, from the metrics of its own report."""
    rows = []
    for subject, metrics in subjects.items():
        kinds = {kind: " ".join(map(str, numbers)) for kind, numbers in metrics.get("kinds", {}).items()}
        rows.append({"subject": subject, **{name: metrics[name] for name in SUMMARY}, **kinds})
    return Report(
        "Independent components of each subject",
        findings=[f"Fitted a model for each of {len(rows)} subjects, in a folder of its own"],
        tables={"subjects.csv": pd.DataFrame(rows)},
        captions={"subjects.csv": "Each subject's folder has its own report.html."},
    )


def _skew_and_kurtosis(sources: Data) -> tuple[Tensor, Tensor]:
    """Of each source, over the rows that it has. The kurtosis is the excess over a Gaussian's."""

    def powers(y: Tensor) -> tuple[Tensor, ...]:
        n_rows = y[:, 0].isnan().logical_not().sum()
        y = y.nan_to_num(0)
        squares = y * y
        return n_rows, y.sum(0), squares.sum(0), (squares * y).sum(0), (squares * squares).sum(0)

    n_rows, *sums = sources.reduce(powers)
    m1, m2, m3, m4 = (total / n_rows for total in sums)
    variance = m2 - m1**2
    third = m3 - 3 * m1 * m2 + 2 * m1**3
    fourth = m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4
    return third / variance**1.5, fourth / variance**2 - 3


def _overview(table: pd.DataFrame, n_channels: int) -> list[str]:
    share = table["variance_explained"].sum()
    findings = [f"Separated {len(table)} sources from {n_channels} channels; they hold {share:.0%} of the variance"]
    spikiest = table["kurtosis"].fillna(0).idxmax()
    kurtosis = table["kurtosis"][spikiest]
    if kurtosis > SPIKY:
        events = "rare, large events, such as blinks or beats"
        findings.append(f"Source {spikiest} has the highest kurtosis: {kurtosis:.1f}. It consists of {events}")
    return findings


def cautions(table: pd.DataFrame, sources: Sources, rate: float | None) -> list[str]:
    findings = []
    for reason, words in REASONS.items():
        spans = [span for span in sources.left_out if span.reason == reason]
        if spans:
            n_rows = sum(span.stop - span.start for span in spans)
            rows = "1 row" if n_rows == 1 else f"{n_rows:,} rows"
            first = f"row {spans[0].start}" + (f" ({spans[0].start / rate:.1f} s)" if rate else "")
            findings.append(f"Left out as {words}: {rows}, starting at {first}; see left_out.csv")
    if "stable" in table:
        unstable = ", ".join(map(str, table.index[~table["stable"]]))
        findings.append(f"Unstable between seeds: {unstable}" if unstable else "Every seed found the same sources")
    return findings
