"""Undoing what Lightning does to the process, and silencing advice that is not for users of `fit`."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from importlib.metadata import entry_points

import pytorch_lightning.trainer.trainer as trainer_module
from lightning_fabric.utilities import registry
from pytorch_lightning.utilities import rank_zero_only
from pytorch_lightning.utilities.seed import isolate_rng

from torchml.modes import SharedSetting

LIGHTNING = ("pytorch_lightning", "lightning_fabric")
VARIABLES = ("MASTER_ADDR", "MASTER_PORT", "CUDA_DEVICE_ORDER", "PL_GLOBAL_SEED")  # that Lightning sets or obeys

_entry_points_read_once = cache(entry_points)


@contextmanager
def _leaving_no_trace() -> Iterator[None]:
    with ExitStack() as undo:
        undo.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module="|".join(LIGHTNING))
        # Lightning raises its errors, and logs only advice. `setLevel` would visit every logger of the process: 1 ms.
        for logger in map(logging.getLogger, LIGHTNING):
            undo.callback(setattr, logger, "handlers", logger.handlers)
            undo.callback(setattr, logger, "propagate", logger.propagate)
            logger.handlers, logger.propagate = [logging.NullHandler()], False
        extensions = logging.getLogger("torch.utils.cpp_extension")  # on import, it warns of a toolkit without a GPU
        undo.callback(setattr, extensions, "disabled", extensions.disabled)
        extensions.disabled = True
        for name in VARIABLES:
            undo.callback(_set_variable, name, os.environ.get(name))
        _set_variable("PL_GLOBAL_SEED", None)  # or Lightning seeds the global generators again

        # Lightning takes its rank from the environment, and logs nothing on others than 0. A fit that
        # does join other processes sets it again.
        undo.callback(setattr, rank_zero_only, "rank", rank_zero_only.rank)  # type: ignore[attr-defined]
        rank_zero_only.rank = 0  # type: ignore[attr-defined]

        # Lightning saves the generators of all GPUs before it trains, which starts CUDA for a fit on the CPU
        # too. It has no option against that, and no fit draws from them.
        if getattr(trainer_module, "isolate_rng", None) is isolate_rng:
            undo.callback(setattr, trainer_module, "isolate_rng", isolate_rng)
            trainer_module.isolate_rng = partial(isolate_rng, include_cuda=False)

        # Each Trainer reads every installed package's entry points, which takes 7 ms among 160 packages.
        if getattr(registry, "entry_points", None) is entry_points:
            undo.callback(setattr, registry, "entry_points", entry_points)
            registry.entry_points = _entry_points_read_once  # type: ignore[assignment]
        yield


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


leaving_no_trace = SharedSetting(_leaving_no_trace)
