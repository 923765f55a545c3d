"""The command line. A command's module imports torch and pandas only when it runs, so `--help` is quick.

Each job's module has `command`, which typer turns into the command, and `apply`, which `torchml apply` calls for
the models that the command saved. Its part of `torchml demo` is in `torchml.demos`.
"""

import errno
import re
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

import typer

from torchml.cli import apply, demo
from torchml.cli.options import with_groups
from torchml.cli.terminal import complain, warn
from torchml.errors import InputError

ONLY_FOR_TRAINING = ("devices", "seed", "resume", "set")
FAILED, MISUSED, INTERRUPTED = 1, 2, 130  # exit statuses, as shells and other programs have them


def build() -> typer.Typer:
    app = typer.Typer(
        help="ICA and self-organizing maps, for signals, tables, series, text and images.",
        add_completion=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    modules = {name: import_module(f"{__name__}.{name}") for name in ["demo", *demo.JOBS]}
    for name, module in modules.items():
        app.command(name)(with_groups(module.command))
    appliers = {name: module.apply for name, module in modules.items() if hasattr(module, "apply")}
    app.command("apply")(with_groups(apply.command_for(appliers), without=ONLY_FOR_TRAINING))
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Bad input ends with one line on standard error."""
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        with warnings.catch_warnings():
            for advice_for_programmers in (DeprecationWarning, FutureWarning):
                warnings.simplefilter("ignore", advice_for_programmers)
            warnings.showwarning = lambda message, *_, **__: warn(message)
            return typer.main.get_command(build()).main(arguments, "torchml", standalone_mode=False) or 0
    except InputError as error:
        _fail(error, str(error))
    except OSError as error:
        remedy = ": free some space or give another --out" if error.errno in (errno.ENOSPC, errno.EDQUOT) else ""
        where = f"{error.filename}: " if error.filename else ""
        _fail(error, f"{where}{error.strerror or error}{remedy}")
    except typer.Abort:
        return INTERRUPTED
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not re.search("allocate memory|out of memory|bad_alloc", str(error)):
            raise  # torch has no exception of its own for the CPU's memory
        _fail(error, "out of memory: use fewer rows or columns, or a .npy file, which is streamed")
    except Exception as error:
        # Usage errors have no public base class that every version of typer shares.
        if not hasattr(error, "format_message"):
            raise
        complain("error", f"{error.format_message()} (see --help)")
        return MISUSED
    return FAILED


def _fail(error: Exception, message: str) -> None:
    complain("error", ". ".join([message, *getattr(error, "__notes__", [])]))
