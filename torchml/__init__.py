"""Classic unsupervised learners as PyTorch modules.

Make a learner, train it with `fit`, and call it like any other module. `save` and `load` keep it in a file.

| To | Use |
|---|---|
| Separate signals | `NaturalGradientICA`, `FastICA`, `AdaptiveICA`, or `LMICA` for thousands of signals |
| Map vectors | `SOM`, `SOMStack`, or `RecurrentSOM` for sequences |
| Segment a table | `TableMap` |
| Forecast series | `Forecaster` |
| Sort texts or pictures | `TextCategorizer`, `ImageClusterer` |
| Select features | `FeatureSelector` |
| Learn inside your own network | `torchml.nn`, `torchml.functional` |
| Write a command's tables and figures | `torchml.reports` |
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

# `__init__.pyi` lists the names. Each is imported on first use, so that `torchml --help` does not wait for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
