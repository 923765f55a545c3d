"""Classic unsupervised learners as PyTorch modules.

Names are imported on first use, so that `import torchml` and `torchml --help` do not wait for torch.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# The classes that a model file may name.
MODULES = {
    "Pipeline": "pipeline",
    "HighPass": "ica.highpass",
    "Whitening": "ica.whitening",
    "NaturalGradientICA": "ica.natural_gradient",
    "FastICA": "ica.fastica",
    "LinearICA": "ica.base",
    "LMICA": "ica.lmica",
    "RotationLayer": "ica.rotation",
    "SOM": "som.som",
    "SOMStack": "som.stack",
    "RecurrentSOM": "som.recurrent",
    "TemporalKohonenMap": "som.recurrent",
    "RecursiveSOM": "som.recursive",
    "Forecaster": "forecast.forecaster",
    "TextCategorizer": "text.categorizer",
    "ImageClusterer": "vision.clusterer",
    "FeatureSelector": "selection.selector",
    "FuzzyARTMAP": "selection.artmap",
}
_EXPORTS = MODULES | {
    "fit": "training.fit",
    "Training": "training.module",
    "save": "files.models",
    "load": "files.models",
    "Learner": "learner",
    "natural_gradient_step": "ica.natural_gradient",
    "temporal_quantization_error": "som.temporal",
    "amari_distance": "ica.measures",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'torchml' has no attribute {name!r}")
    return getattr(import_module(f"torchml.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
