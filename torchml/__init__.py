"""Classic unsupervised learners as PyTorch modules.

`__init__.pyi` lists the names. Each is imported on first use, so that `torchml --help` does not wait for torch.
"""

import lazy_loader

__version__ = "0.1.0"

# The classes that a model file may name.
MODULES = [
    "Pipeline",
    "HighPass",
    "Whitening",
    "NaturalGradientICA",
    "AdaptiveICA",
    "FastICA",
    "LinearICA",
    "LMICA",
    "RotationLayer",
    "SOM",
    "SOMStack",
    "RecurrentSOM",
    "TemporalKohonenMap",
    "RecursiveSOM",
    "Forecaster",
    "TextCategorizer",
    "ImageClusterer",
    "TablePreparer",
    "TableMap",
    "FeatureSelector",
    "FuzzyARTMAP",
]

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
