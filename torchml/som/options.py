"""The arguments that other learners hand on to a `SOM`, named so that editors offer them and catch a misspelt one."""

from typing import Any, TypedDict


class FurtherOptions(TypedDict, total=False):
    """Those that a `TableMap` does not name itself."""

    wrap: bool
    lattice_distance: str
    neighbourhood: str
    radius: float | None
    final_radius: float | None
    init: Any
    subsample: bool
    seed: int


class Options(FurtherOptions, total=False):
    """All but the shape."""

    topology: str
    epochs: int
    metric: str
    standardize: bool
