"""What the commands print."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TextIO

import psutil

WARNING = "warning: "
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_transcripts: list[list[str]] = []


@cache
def is_distributed() -> bool:
    """Whether torchrun started this very command. One that a process of a job starts only inherits the variables."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return False
    return "TORCHELASTIC_RUN_ID" not in psutil.Process(os.getppid()).environ()


def is_first_process() -> bool:
    """Under `torchrun` every process runs the command, and only the first one prints and writes."""
    return not is_distributed() or os.environ["RANK"] == "0"


def say(text: str, stream: TextIO | None = None) -> None:
    """Print text that may quote a user's file: its control characters are shown, not obeyed."""
    if is_first_process():
        _print(text, stream or sys.stdout)
        for lines in _transcripts:
            lines.append(text)


def warn(message: object) -> None:
    say(f"{WARNING}{message}", sys.stderr)


@contextmanager
def transcript() -> Iterator[list[str]]:
    """A list that gathers all that is said in the block."""
    _transcripts.append([])
    try:
        yield _transcripts[-1]
    finally:
        _transcripts.pop()


def complain(kind: str, message: object) -> None:
    """One line on standard error, from any process, since a fault may be one node's alone."""
    _print(f"{kind}: " + " ".join(str(message).split("\n")).strip(), sys.stderr)


def tensorboard_command(folder: Path) -> str:
    """A line to paste into a shell. It has the program's path where that is not on PATH."""
    beside = shutil.which("tensorboard", path=Path(sys.executable).parent)
    program = beside if beside and not shutil.which("tensorboard") else "tensorboard"
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join  # cmd knows no single quotes
    return join([program, "--logdir", str(folder)])


def _print(text: str, stream: TextIO) -> None:
    shown = _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
    encoding = stream.encoding or "utf-8"
    print(shown.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
