"""Independent components of documents."""

import warnings
from typing import Any

from torch import Tensor

from torchml.data import Data
from torchml.ica.base import ICA
from torchml.ica.fastica import FastICA
from torchml.ica.natural_gradient import NaturalGradientICA

METHODS = {"fastica": FastICA, "natural-gradient": NaturalGradientICA}
# A document belongs to few categories, so sources are skewed. Centring would leave k classes k - 1 directions.
SETTINGS: dict[str, dict[str, dict[str, Any]]] = {
    "refined": {
        "fastica": {"contrast": "skew", "center": False, "tol": 1e-3, "max_iter": 40},
        "natural-gradient": {"extended": False, "center": False, "tol": 1e-2, "max_iter": 40},
    },
    "paper": {
        "fastica": {"contrast": "logcosh", "tol": 0.3, "max_iter": 150},
        "natural-gradient": {"extended": False, "solver": "fixed", "step_size": 0.01, "max_iter": 100},
    },
}


def separate(points: Tensor, seed: int, method: str = "fastica", recipe: str = "refined") -> ICA:
    """ICA, fitted on documents' coordinates along the singular directions."""
    ica = METHODS[method](**SETTINGS[recipe][method], robust=False)  # no document is a fault in a recording
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* did not converge")  # both recipes stop early by design
        ica.fit_to(Data.of(points).seeded(seed))
    return ica
