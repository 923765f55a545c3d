"""Square patches of pictures, as rows for ICA."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from torchml.data import Data
from torchml.sources import Index


def sample_patches(pictures: Sequence[Tensor], side: int, n_patches: int, seed: int = 0) -> Data:
    """Patches from uniformly random places in (height, width) pictures. They are cut when read, so they take no memory.

    >>> sample_patches([torch.rand(20, 30)], side=4, n_patches=100)[:].shape
    torch.Size([100, 16])
    """
    pictures = [picture for picture in pictures if min(picture.shape) >= side]
    if not pictures:
        raise ValueError(f"no picture is as large as a patch of {side} x {side}: use smaller patches")
    heights, widths = torch.tensor([picture.shape for picture in pictures]).T
    places, areas = (heights - side + 1) * (widths - side + 1), heights * widths
    drawn = torch.randint(int(places.sum()), (n_patches,), generator=torch.Generator().manual_seed(seed))
    which = torch.searchsorted(places.cumsum(0), drawn, right=True)
    place, width = drawn - (places.cumsum(0) - places)[which], widths[which]
    corners = (areas.cumsum(0) - areas)[which] + place // (width - side + 1) * width + place % (width - side + 1)
    lines = torch.cat([picture.flatten() for picture in pictures]).float().unfold(0, side, 1)
    return Data(partial(_cut, lines, corners, width), (n_patches,), range(n_patches))


def representative(patches: Data, n: int) -> Tensor:
    """`n` patches, evenly from the smoothest to the roughest. The contrast of a random few is far from the whole's."""
    roughness = patches.map(lambda x: x.diff().abs().sum(1, keepdim=True)).collect()[:, 0]
    return patches[roughness.argsort()[patches.draw(n)].sort().values]


def _cut(lines: Tensor, corners: Tensor, widths: Tensor, index: Index) -> Tensor:
    return lines[corners[index, None] + widths[index, None] * torch.arange(lines.shape[1])].flatten(1)
