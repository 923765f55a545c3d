"""What removing some sources did to a recording."""

from collections.abc import Sequence

import numpy as np

from torchml.plots.eeg import TRACE_SECONDS, before_and_after
from torchml.reports.report import Report

SHOWN_CHANNELS = 6
CAPTION = (
    "The ten seconds that changed most, on one scale. "
    "The channels go from the one that changed most to the one that changed least."
)


def cleaning_report(before: np.ndarray, after: np.ndarray, names: Sequence[str], rate: float) -> Report:
    """A figure of a recording before and after cleaning.

    Args:
        before: (samples, channels).
        after: The same, without some sources.
        names: Of the channels.
        rate: Samples a second.
    """
    length = min(round(TRACE_SECONDS * rate), len(before))
    stretches = [slice(start, start + length) for start in range(0, len(before) - length + 1, length)]
    changes = np.array([np.nansum(np.square(before[each] - after[each]), axis=0) for each in stretches])
    most_changed = changes.sum(axis=1).argmax()
    rows = np.arange(len(before))[stretches[most_changed]]
    by_change = np.argsort(-changes[most_changed])
    channels = by_change[np.linspace(0, len(names) - 1, min(SHOWN_CHANNELS, len(names)), dtype=int)]
    shown = np.ix_(rows, channels)
    figure = before_and_after(rows / rate, before[shown], after[shown], [names[channel] for channel in channels])
    return Report("The cleaned recording", figures={"cleaning.png": figure}, captions={"cleaning.png": CAPTION})
