"""The choice of an ICA solver, which `torchml ica` and `torchml scenes` share."""

from enum import StrEnum
from typing import Any

import torchml
from torchml.errors import InputError


class Method(StrEnum):
    natural_gradient = "natural-gradient"
    adaptive = "adaptive"
    fastica = "fastica"
    lmica = "lmica"


CLASSES = {
    Method.natural_gradient: "NaturalGradientICA",
    Method.adaptive: "AdaptiveICA",
    Method.fastica: "FastICA",
    Method.lmica: "LMICA",
}


def solver(method: Method, **arguments: Any) -> Any:
    """The learner, with those of the `arguments` that are not None."""
    given = {name: value for name, value in arguments.items() if value is not None}
    if method == Method.lmica and given.keys() & {"tol", "max_iter"}:
        raise InputError("--tol and --max-iter are not for lmica: give --layers")
    if method != Method.lmica and "n_layers" in given:
        raise InputError("--layers is for --method lmica")
    return getattr(torchml, CLASSES[method])(**given)
