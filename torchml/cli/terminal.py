"""What the commands print."""

import os
import re
import sys
from typing import TextIO

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def is_first_process() -> bool:
    """Under `torchrun` every process runs the command, and only the first one prints and writes."""
    return os.environ.get("RANK", "0") == "0"


def say(text: str, stream: TextIO | None = None) -> None:
    """Print text that may quote a user's file: its control characters are shown, not obeyed."""
    if is_first_process():
        _print(text, stream or sys.stdout)


def complain(kind: str, message: object) -> None:
    """One line on standard error, from any process, since a fault may be one node's alone."""
    _print(f"{kind}: " + " ".join(str(message).split("\n")).strip(), sys.stderr)


def _print(text: str, stream: TextIO) -> None:
    shown = _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
    encoding = stream.encoding or "utf-8"
    print(shown.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
