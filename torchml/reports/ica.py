"""What an ICA found in a recording."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

from torchml.data import Data
from torchml.ica.removal import stages
from torchml.ica.stability import STABLE
from torchml.pipeline import Pipeline
from torchml.plots.signals import traces
from torchml.reports.report import Report

PLOTTED_ROWS, PLOTTED_SOURCES = 200_000, 32
LISTED_SOURCES = 10  # in the terminal
SUMMARY = ("rows", "components", "converged")  # the metrics that subjects are listed with
CAPTIONS = {
    "sources.png": "The sources over time, each scaled to fill its own band.",
    "components.csv": "Rare, large events such as blinks and heartbeats have a high kurtosis; a steady hum has -1.5.",
    "mixing.csv": "How much of each source is in each channel, in the channel's own units.",
}


class Sources:
    """The sources that a fitted ICA, or a `HighPass` and an ICA, find in whatever `fit` takes.

    `names` are the channels', if the model does not know them.
    """

    @torch.no_grad()
    def __init__(self, model: nn.Module, recording: Any, names: Sequence[str] | None = None) -> None:
        pipeline = Pipeline.of(model)
        self.model, self.recording = model, recording
        _, self.ica = stages(model)
        self.names = list(names or pipeline.columns or (f"column_{n}" for n in range(self.ica.n_features)))
        self.data = pipeline.outputs(pipeline.read(recording).to(pipeline.device)).hold()
        self.labels = [f"source_{number}" for number in range(self.data.n_features)]


@torch.no_grad()
def ica_report(sources: Sources, rate: float | None = None, stability: Tensor | None = None) -> Report:
    """Each source's share of the variance, shape and mixing.

    Args:
        sources: `Sources(model, recording)`.
        rate: Samples a second.
        stability: From `torchml.stability`.
    """
    ica, data, labels = sources.ica, sources.data, sources.labels
    skew, kurtosis = _skew_and_kurtosis(data)
    columns = {"variance_explained": ica.explained, "kurtosis": kurtosis, "skew": skew}
    table = pd.DataFrame({name: values.float().cpu().numpy() for name, values in columns.items()})
    table = table.reset_index(names="component")
    if stability is not None:
        table["stability"] = stability.float().cpu().numpy()
        table["stable"] = table["stability"] >= STABLE
    mixing = pd.DataFrame(ica.mixing.cpu().numpy(), index=sources.names, columns=labels)
    shown = data.map(lambda y: y[:, :PLOTTED_SOURCES])[:PLOTTED_ROWS]
    return Report(
        "Independent components",
        findings=[*_overview(table), *cautions(table)],
        metrics={"rows": len(data), "components": len(table), "variance_explained": float(ica.explained.sum())},
        tables={"components.csv": table, "mixing.csv": mixing.reset_index(names="channel")},
        figures={"sources.png": traces(shown, labels[:PLOTTED_SOURCES], rate)},
        captions=dict(CAPTIONS),
    )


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


def _overview(table: pd.DataFrame) -> list[str]:
    findings = [table.head(LISTED_SOURCES).to_string(index=False, float_format="{:.3f}".format)]
    if len(table) > LISTED_SOURCES:
        spikiest = table["kurtosis"].fillna(0).idxmax()
        kurtosis = table["kurtosis"][spikiest]
        findings.append(f"Of all {len(table)}, source {spikiest} has the highest kurtosis: {kurtosis:.1f}")
    return findings


def cautions(table: pd.DataFrame) -> list[str]:
    findings = []
    if "stable" in table:
        unstable = ", ".join(map(str, table.index[~table["stable"]]))
        findings.append(f"Unstable between seeds: {unstable}" if unstable else "Every seed found the same sources")
    return findings
