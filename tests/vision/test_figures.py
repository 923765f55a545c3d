from itertools import combinations

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from torchml.plots.images import FRAME, TITLE_HEIGHT, colour_numbers, contact_sheet


@given(st.integers(0, 1000), st.integers(2, 60))
def test_neighbouring_clusters_never_share_a_colour(seed, size):
    cells = np.argwhere(np.ones((16, 16)))
    centres = np.random.default_rng(seed).permutation(cells)[:size]
    clusters = np.square(cells[:, None] - centres).sum(2).argmin(1).reshape(16, 16)
    colours = colour_numbers(clusters)[clusters]
    for axis in (0, 1):
        assert ((np.diff(clusters, axis=axis) == 0) == (np.diff(colours, axis=axis) == 0)).all()


def test_file_names_on_a_contact_sheet_neither_overlap_nor_repeat():
    names = ["oak/1.png", "elm/1.png", *(f"WWWW_MMMM_20240101_120000_WWWW_{n}.JPG" for n in range(9))]
    sheet = contact_sheet(torch.zeros(len(names), 3, 96, 96, dtype=torch.uint8), names, "Cluster 0")
    labels = sheet.axes[0].texts
    assert len({label.get_text() for label in labels}) == len(names)
    assert not any(a.overlaps(b) for a, b in combinations([label.get_window_extent() for label in labels], 2))


def test_a_sheet_shows_its_thumbnails_upright_and_pixel_for_pixel():
    tile = torch.randint(256, (3, 96, 96), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    canvas = contact_sheet(tile[None], [""], "").canvas
    canvas.draw()
    shown = np.asarray(canvas.buffer_rgba())[TITLE_HEIGHT + FRAME :, FRAME:]
    np.testing.assert_array_equal(shown[:96, :96, :3], tile.permute(1, 2, 0))
