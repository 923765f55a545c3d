"""Square patches of pictures, as rows for ICA."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchml.data import Data
from torchml.errors import InputError
from torchml.rows import Index, Rows


def sample_patches(pictures: Sequence[Tensor], side: int, n_patches: int, seed: int = 0) -> Data:
    """Patches from uniformly random places in (height, width) pictures. They are cut when read, so they take no memory.

    >>> sample_patches([torch.rand(20, 30)], side=4, n_patches=100)[:].shape
    torch.Size([100, 16])
    """
    pictures = [picture for picture in pictures if min(picture.shape) >= side]
    if not pictures:
        raise InputError(f"no picture is as large as a patch of {side} x {side}: use smaller patches")
    heights, widths = torch.tensor([picture.shape for picture in pictures]).T
    places_across = widths - side + 1
    n_places = (heights - side + 1) * places_across
    drawn = torch.randint(int(n_places.sum()), (n_patches,), generator=torch.Generator().manual_seed(seed))
    picture_of = torch.searchsorted(n_places.cumsum(0), drawn, right=True)
    place = drawn - _starts(n_places)[picture_of]
    top, left = place // places_across[picture_of], place % places_across[picture_of]

    pixels = torch.cat([picture.flatten() for picture in pictures]).float()
    corners = _starts(heights * widths)[picture_of] + top * widths[picture_of] + left
    return Data.of(_Patches(pixels.unfold(0, side, 1), corners, widths[picture_of]))


def patch_grid(picture: Tensor, side: int) -> Tensor:
    """A (height, width) picture as (patches down, patches across, pixels). What is left at the edges is cut."""
    return picture.unfold(0, side, side).unfold(1, side, side).flatten(2)


def representative(patches: Data, n: int) -> Tensor:
    """`n` patches, evenly from the smoothest to the roughest. The contrast of a random few is far from the whole's."""
    roughness = patches.map(lambda x: x.diff().abs().sum(1, keepdim=True)).collect()[:, 0]
    chosen = roughness.argsort()[patches.draw(n)]
    return patches[chosen.sort().values]


def _starts(sizes: Tensor) -> Tensor:
    """Where each of several things begins when they lie end to end."""
    return sizes.cumsum(0) - sizes


class _Patches(Rows):
    """Each patch is `side` of the `lines` of that length, one picture's width apart, from its corner on."""

    def __init__(self, lines: Tensor, corners: Tensor, widths: Tensor) -> None:
        self.lines = lines
        self.corners = corners
        self.widths = widths
        self.lengths = (len(corners),)

    def __getitem__(self, index: Index) -> Tensor:
        side = self.lines.shape[1]
        starts = self.corners[index, None] + self.widths[index, None] * torch.arange(side)
        return self.lines[starts].flatten(1)
