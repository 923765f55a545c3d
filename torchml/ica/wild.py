"""Telling glitches and corrupted stretches from blinks, heartbeats and other sparse sources.

Size alone cannot: both lie far from the bulk. But a source is a direction, so its events point the same way each
time. An event is wild only if too few others point its way, and it also dwarfs the bulk and the events that recur.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from torchml.data import Data
from torchml.ica.gauge import BULK, Gauge, quantile, whitener
from torchml.ica.spans import covered

LOUD = 2.5  # times the bulk's radius: such rows make up the events
LONGEST_LULL = 8  # rows within an event
SHORTEST_STRETCH = 16  # rows of an event, at least half of them loud, that is judged and left out as a whole
STRETCH_ROWS = 1024  # the most that are read of it

COMPARED = 512  # events, the loudest, among which each looks for its like
ALIKE_SINE = 0.3  # of the angle between two events of one source
ALIKE_SIZE = 30.0  # the largest ratio of their sizes
ABSURD = 1e5  # times a column's spread: no instrument has that range, so a few such events are never a source
FEW_ABSURD = 20

# How many times an event must exceed all that is sound. One that lasts may be a source that spoke only once.
BRIEF_MARGIN = 4.0
LASTING_MARGIN = 10.0
BROAD_MARGIN = 3.5  # for a stretch that is loud in many directions at once, which no single source can be
RAW_MARGIN = 2.0  # also in the data's own units, since a rare class of documents is far only in the bulk's


def wild_rows(data: Data, gauge: Gauge, distances: Tensor, sampled: Tensor) -> Tensor:
    """The mask of wild rows, from each row's distance by the gauge. `sampled` are the positions of a fair sample."""
    radius = quantile(distances[sampled], BULK)
    is_loud = distances > LOUD * radius
    if radius == 0 or not is_loud.any():
        return torch.zeros_like(is_loud)
    starts, stops, peaks, is_stretch = _events(is_loud, distances)

    def read(positions: Tensor) -> Tensor:
        return (data[positions].double() - gauge.centre).cpu()

    matrix = gauge.matrix.double().cpu()
    peak_rows = read(peaks)
    recurs = _recurs(peak_rows * gauge.factors.cpu(), peak_rows @ matrix)
    is_suspect = covered(starts[~recurs], stops[~recurs], len(data))
    sound = Sound(torch.cat([read(sampled[~is_suspect[sampled]]), peak_rows[recurs]]), matrix)

    is_wild = ~recurs & sound.is_dwarfed_by(peak_rows, torch.where(is_stretch, LASTING_MARGIN, BRIEF_MARGIN))
    for event in (is_stretch & ~recurs & ~is_wild).nonzero().flatten().tolist():
        inside = torch.arange(int(starts[event]), int(stops[event]))
        inside = inside[distances[inside] > 0]  # not those that are left out already
        is_wild[event] = sound.is_drowned_by(read(inside[:: 1 + len(inside) // STRETCH_ROWS]))
    whole = covered(starts[is_wild & is_stretch], stops[is_wild & is_stretch], len(data))
    return whole | (covered(starts[is_wild], stops[is_wild], len(data)) & is_loud)


class Sound:
    """Centred rows that are above suspicion, as the measure for the others."""

    def __init__(self, rows: Tensor, gauge_matrix: Tensor) -> None:
        self.matrix = gauge_matrix @ whitener(rows @ gauge_matrix)
        self.raw_sizes = rows.norm(dim=1)
        self.largest = (rows @ self.matrix).norm(dim=1).max()

    def is_dwarfed_by(self, peaks: Tensor, margins: Tensor) -> Tensor:
        is_far = (peaks @ self.matrix).norm(dim=1) > margins * self.largest
        return is_far & (peaks.norm(dim=1) > RAW_MARGIN * self.raw_sizes.max())

    def is_drowned_by(self, stretch: Tensor) -> Tensor:
        amplitudes = torch.linalg.svdvals(stretch @ self.matrix) / len(stretch) ** 0.5
        n_directions = self.matrix.shape[1]
        many = min(max(n_directions // 4, 3), n_directions)  # a blink or a heartbeat may take two
        is_broad = (amplitudes > BROAD_MARGIN).sum() >= many
        return is_broad & (stretch.norm(dim=1).mean() > RAW_MARGIN * self.raw_sizes.mean())


def _events(is_loud: Tensor, distances: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The start, stop and loudest row of each group of loud rows, and whether it is a stretch."""
    loud = is_loud.nonzero().flatten()
    begins = torch.cat([torch.ones(1, dtype=torch.bool), loud.diff() > LONGEST_LULL])
    event_of = begins.cumsum(0) - 1
    counts = event_of.bincount()
    lasts = counts.cumsum(0) - 1
    starts, stops = loud[begins], loud[lasts] + 1
    by_size = distances[loud].argsort(stable=True)
    by_event_then_size = by_size[event_of[by_size].argsort(stable=True)]
    lengths = stops - starts
    is_stretch = (lengths >= SHORTEST_STRETCH) & (2 * counts >= lengths)
    return starts, stops, loud[by_event_then_size[lasts]], is_stretch


def _recurs(scaled: Tensor, white: Tensor) -> Tensor:
    """Whether each peak has more of its like than chance gives. The peaks come by the columns' spreads, and whitened.

    Each of the two views alone makes noise look aligned: along the bulk's thickest direction, or its thinnest.
    """
    sizes = white.norm(dim=1)
    compared = sizes.argsort(descending=True, stable=True)[:COMPARED]
    heights, columns = scaled.abs().max(1)
    views = [normalize(view, dim=1).float() for view in (scaled, white)]
    log_sizes = sizes.log().float()
    others = scaled[compared].T.contiguous()
    counts = []
    for events in torch.arange(len(scaled)).split(COMPARED):
        is_alike = (log_sizes[events, None] - log_sizes[compared]).abs() < math.log(ALIKE_SIZE)
        for view in views:
            is_alike &= (view[events] @ view[compared].T).square() > 1 - ALIKE_SINE**2
        # The very same value is the event itself, or a rail or a code for "no reading": a signal never repeats one.
        is_alike &= others[columns[events]] != scaled[events, columns[events]][:, None]
        counts.append(is_alike.sum(1))
    recurs = torch.cat(counts) >= _enough_alike(len(compared), white.shape[1])
    is_absurd = heights > ABSURD
    return recurs & ~is_absurd if is_absurd.sum() <= FEW_ABSURD else recurs


def _enough_alike(n_events: int, n_directions: int) -> float:
    """Two, and well above chance, but no more than half of a source's share if all the events are sources'."""
    by_chance = n_events * ALIKE_SINE ** (n_directions - 1)
    return max(min(1 + 6 * by_chance, n_events / (2 * n_directions)), 2)
