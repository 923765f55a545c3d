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
    places, areas = (heights - side + 1) * (widths - side + 1), heights * widths
    drawn = torch.randint(int(places.sum()), (n_patches,), generator=torch.Generator().manual_seed(seed))
    which = torch.searchsorted(places.cumsum(0), drawn, right=True)
    place, width = drawn - (places.cumsum(0) - places)[which], widths[which]
    corners = (areas.cumsum(0) - areas)[which] + place // (width - side + 1) * width + place % (width - side + 1)
    lines = torch.cat([picture.flatten() for picture in pictures]).float().unfold(0, side, 1)
    return Data.of(_Patches(lines, corners, width))


def representative(patches: Data, n: int) -> Tensor:
    """`n` patches, evenly from the smoothest to the roughest. The contrast of a random few is far from the whole's."""
    roughness = patches.map(lambda x: x.diff().abs().sum(1, keepdim=True)).collect()[:, 0]
    return patches[roughness.argsort()[patches.draw(n)].sort().values]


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
