"""From a file to its text."""

import gzip
import os
import zlib
from pathlib import Path

import charset_normalizer

from torchml.errors import InputError
from torchml.limits import require_memory

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
UNPACKED_LIMIT = 2**31
COLUMN_LIMIT = 100_000
COPIES = 5  # the peak memory of reading a table, in units of its text
TOO_LARGE = "split it, or save its numbers as .npy, which is streamed"


def require_unpacked(size: int, path: Path) -> None:
    if size > UNPACKED_LIMIT:
        raise InputError(f"{path} unpacks to more than the limit of {UNPACKED_LIMIT >> 30} GB: {TOO_LARGE}")
    require_memory(COPIES * size, f"reading {path}", TOO_LARGE)


def require_table(n_rows: int, n_columns: int) -> None:
    if n_columns > COLUMN_LIMIT:
        raise InputError(f"it has {n_columns:,} columns, above the limit of {COLUMN_LIMIT:,}: put each sample in a row")
    require_memory(32 * n_rows * n_columns, f"a table of {n_rows:,} x {n_columns:,}", TOO_LARGE)


def read_text(path: str | os.PathLike) -> str:
    """The text of a file that may be gzipped, with `\\n` for every kind of line end."""
    path = Path(path)
    require_memory(COPIES * path.stat().st_size, f"reading {path}", TOO_LARGE)
    data = _unpack(path) if path.suffix.lower() == ".gz" else path.read_bytes()
    # Tables look like noise to a judge of prose, so take the strictest encoding that fits, not the "best".
    fits = charset_normalizer.from_bytes(data, cp_isolation=ENCODINGS, threshold=100.0, preemptive_behaviour=False)
    if not fits:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252: save it as UTF-8")
    text = str(min(fits, key=lambda fit: ENCODINGS.index(fit.encoding)))
    return (text.replace("\r\n", "\n") if "\r" in text else text).replace("\r", "\n").replace("\0", "")


def _unpack(path: Path) -> bytearray:
    data = bytearray()
    try:
        with gzip.open(path) as packed:
            while block := packed.read(2**24):
                require_unpacked(len(data) + len(block), path)
                data += block
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file ({error}): copy or pack it again") from error
    return data
