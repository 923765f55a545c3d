"""The options that `fit` hands to Lightning's `Trainer`, named so that a misspelt argument is caught."""

import inspect
from collections.abc import Callable, Mapping
from datetime import timedelta
from difflib import get_close_matches
from functools import cache
from typing import Any, TypedDict

from pytorch_lightning import Trainer


class TrainerOptions(TypedDict, total=False):
    """Those that mean something for a fit with no optimiser. At run time, any of the `Trainer`'s is taken."""

    callbacks: Any
    logger: Any
    plugins: Any
    profiler: Any
    strategy: Any
    precision: Any
    max_epochs: int
    max_steps: int
    min_steps: int
    max_time: str | timedelta | dict[str, int]
    val_check_interval: int
    log_every_n_steps: int
    enable_checkpointing: bool
    enable_progress_bar: bool
    enable_model_summary: bool
    deterministic: bool
    fast_dev_run: bool | int
    default_root_dir: Any


def check_names(options: Mapping[str, Any], caller: Callable[..., Any]) -> None:
    for name in options:
        if name not in _trainer_arguments():
            similar = get_close_matches(name, [*inspect.signature(caller).parameters, *_trainer_arguments()], n=1)
            hint = f": did you mean {similar[0]!r}?" if similar else ""
            raise TypeError(f"neither fit nor Lightning's Trainer has an argument {name!r}{hint}")


@cache
def _trainer_arguments() -> frozenset[str]:
    return frozenset(inspect.signature(Trainer.__init__).parameters)
