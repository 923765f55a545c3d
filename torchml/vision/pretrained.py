"""Features from a pretrained network of the `timm` library."""

import re
from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from torchml.errors import InputError
from torchml.vision.filters import resize


class TimmFeatures(nn.Module):
    """The last hidden layer of a `timm` model, such as "resnet18.a1_in1k", at unit length.

    The network comes with `download()` or with a `state_dict`, so a saved model never needs the internet.
    """

    grey = False

    def __init__(self, name: str) -> None:
        super().__init__()
        # A bare name only: timm reads "hf-hub:..." and "local-dir:..." as places to fetch a model from.
        if not (isinstance(name, str) and re.fullmatch(r"[\w.-]+", name) and _timm(name).is_model(name)):
            raise InputError(f"features must be 'edges', 'paper' or the name of a timm model, not {name!r}")
        self.name = name
        self.network: Any = None

    @property
    def longest(self) -> int:
        return 2 * max(self.network.pretrained_cfg["input_size"])

    def download(self) -> None:
        try:
            self.network = self._create(pretrained=True)
        except Exception as error:  # timm, the hub and its HTTP client each have their own
            cause = " ".join(str(error).split())[:200]
            raise InputError(
                f"cannot get weights for {self.name}: check the name and the connection ({cause})"
            ) from error

    def forward(self, images: Tensor | Sequence[Tensor]) -> Tensor:
        """Colour images (batch, 3, H, W) in [0, 1], or a list of them in any sizes, to features."""
        settings = self.network.pretrained_cfg
        x = resize(images, settings["input_size"][1:])  # stretched: a crop would cut off the subject's ends
        mean, std = (x.new_tensor(settings[name])[:, None, None] for name in ("mean", "std"))
        x = ((x - mean) / std).contiguous(memory_format=torch.channels_last)
        return nn.functional.normalize(self.network(x))

    def train(self, mode: bool = True) -> Self:
        return super().train(False)  # or a picture's features would depend on its batch

    def _create(self, pretrained: bool) -> nn.Module:
        with torch.random.fork_rng(devices=[]):
            network = _timm(self.name).create_model(self.name, pretrained=pretrained, num_classes=0)
        return network.eval().requires_grad_(False)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        saved = sum(tensor.numel() for key, tensor in state_dict.items() if key.startswith(prefix))
        if not saved:
            self.network = None
        elif self.network is None:
            with torch.device("meta"):  # a small file must not make us build a huge network
                needed = sum(weight.numel() for weight in self._create(pretrained=False).parameters())
            if saved < needed:
                raise InputError(f"it lacks weights of {self.name}")
            self.network = self._create(pretrained=False)
        super()._load_from_state_dict(state_dict, prefix, *args)


def _timm(name: str) -> Any:
    try:
        import timm
    except ImportError:
        raise InputError(f"features must be 'edges' or 'paper'; for a network such as {name!r}, install timm") from None
    return timm
