import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from torchml.scenes.edges import FWHM, edge_statistics
from torchml.scenes.patches import sample_patches


@given(st.floats(20, 44), st.floats(20, 44), st.floats(0, math.pi), st.floats(4, 6), st.floats(0, 2 * math.pi))
def test_a_gabor_patch_gives_back_its_shape(x, y, orientation, sigma, phase):
    dy, dx = torch.meshgrid(torch.arange(64) + 0.5 - y, torch.arange(64) + 0.5 - x, indexing="ij")
    along = dx * math.cos(orientation) + dy * math.sin(orientation)
    across = dy * math.cos(orientation) - dx * math.sin(orientation)
    gabor = (-((along / sigma) ** 2 + (across / 2.5) ** 2) / 2).exp() * (1.4 * across + phase).cos()
    found = [each.item() for each in edge_statistics(gabor[None])]
    assert found[:2] == pytest.approx([x, y], abs=0.05)
    assert abs(math.sin(found[2] - orientation)) < 0.01
    assert found[3:] == pytest.approx([FWHM * sigma / 2, FWHM * 2.5 / 2], rel=0.02)  # a fourth power halves sigma


def test_patches_are_true_squares_from_every_place():
    pictures = [torch.arange(20.0).view(4, 5), 100 + torch.arange(12.0).view(4, 3), torch.zeros(2, 9)]
    possible = torch.cat([picture.unfold(0, 3, 1).unfold(1, 3, 1).reshape(-1, 9) for picture in pictures[:2]])
    found, counts = sample_patches(pictures, 3, 8000)[:].unique(dim=0, return_counts=True)
    assert found.equal(possible) and counts.min() > 900
    with pytest.raises(ValueError, match="smaller patches"):
        sample_patches(pictures, 5, 10)
