"""A command as a whole process, which starts and ends sooner by skipping what only a library's caller needs."""

import atexit
import gc
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec, module_from_spec
from typing import Any, NoReturn

from torchml.cli import main

# New objects between two searches for cycles. At Python's default, the searches take a second of the imports.
OBJECTS_BETWEEN_COLLECTIONS = 100_000


def launch(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command, and end the process with its status."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # or Python takes a second to dismantle what the system is about to take back
    put_off_torchmetrics()
    sys.exit(main(arguments))


def put_off_torchmetrics() -> None:
    """Lightning imports two of its classes to recognise logged metrics, and the commands log none.

    torchmetrics imports pyplot and scipy.signal, and also torchvision and transformers where they are installed.
    So Lightning gets empty classes, and the real package loads only if anything else is asked of it.
    """
    spec = find_spec("torchmetrics")
    if spec is None or spec.name in sys.modules:
        return

    def from_real_package(name: str) -> Any:
        if sys.modules[spec.name] is stand_in:
            del sys.modules[spec.name]
        return getattr(import_module(spec.name), name)

    stand_in = module_from_spec(spec)
    vars(stand_in).update({name: type(name, (), {}) for name in ("Metric", "MetricCollection")})
    vars(stand_in).update(__version__=version(spec.name), __getattr__=from_real_package)
    sys.modules[spec.name] = stand_in
