"""What the argument `accelerator` stands for, in training and in using a model."""

import torch

from torchml.checks import one_of
from torchml.errors import InputError


def uses_cuda(accelerator: str) -> bool:
    if one_of("accelerator", accelerator, ("auto", "cpu", "cuda", "gpu")) == "cpu":
        return False
    is_available = torch.cuda.is_available()
    if accelerator != "auto" and not is_available:
        raise InputError("no CUDA device is available: use the accelerator 'cpu' or 'auto'")
    return is_available
