"""Layers that learn inside a network. Like `BatchNorm`, they learn in `train()` and are fixed in `eval()`."""

from torchml.nn.ica import ICALayer
from torchml.nn.som import SOMLayer
from torchml.nn.whitening import WhiteningLayer

__all__ = ["ICALayer", "SOMLayer", "WhiteningLayer"]
