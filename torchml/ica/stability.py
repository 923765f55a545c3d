"""Whether other starts find the same components, as in Icasso (Himberg, Hyvärinen and Esposito 2004)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from torchml.errors import InputError
from torchml.ica.recording import stages

STABLE = 0.9  # below this, a fifth of a source's variance is another's in some fit


@torch.no_grad()
def stability(model: nn.Module, others: Sequence[nn.Module]) -> Tensor:
    """For each component, its source's correlation with the most similar source of the least similar of `others`.

    All are ICAs that were fitted on the same data, from different seeds. Near 1, each of them found the component.
    """
    if not others:
        raise InputError("stability needs at least one other fit")
    _, ica = stages(model)
    ica.check()
    colouring = ica.whitening.colouring.double()

    def directions(fitted: nn.Module) -> Tensor:
        """In the white space, where the cosine of two directions is the correlation of their sources."""
        return nn.functional.normalize(stages(fitted)[1].unmixing.to(colouring) @ colouring, dim=1)

    own = directions(model)
    matches = [(own @ directions(other).T).abs().amax(1) for other in others]
    return torch.stack(matches).amin(0).clamp(max=1)
