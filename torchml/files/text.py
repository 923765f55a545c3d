"""From a file to its text, and the limits on its size."""

import gzip
import os
import re
import zlib
from pathlib import Path

import charset_normalizer

from torchml.errors import InputError
from torchml.limits import require_memory

UNPACKED_LIMIT = 2**31
COLUMN_LIMIT = 100_000
COPIES = 5  # the peak memory of reading a table, in units of its text
CELL_BYTES = 32  # and for each of its cells
TOO_LARGE = "split it, or save its numbers as .npy, which is streamed"

# Almost any bytes pass for Windows-1252. These are rare in Western text, and common in what only passes for it.
_SIGNS = "¡£¤¥¦¨ª¬¯³\xb8¹¼¾¿ƒ†‡\u02c6‰\u201aŽŸ"
_GARBLE = re.compile(
    r"(?:([^\0-\xa0«»“”…\u2013—\u2019])(?!\1)){4}"  # four different accents or signs in a row: another script
    r"|(?<!\w)(?![çþÞ])[À-ÿ]{2,}(?!\w)"  # and so is a word with no plain letter
    rf"|[a-z][{_SIGNS}][a-z]"  # a sign within a word: Polish, or an old Mac or DOS
    r"|[ÂÃ][\xa0-¿]|â€"  # what UTF-8 writes for an accent or a quotation mark
    r"|[ìù][a-z]|[èø][áíý]|[áíý][èìø]|\b[Èè][aeiou]"  # Czech or Croatian
    r"|õ\b|\bÐ[a-z]|þ[klmt]|ðý|ý[a-z]ý"  # Hungarian, Lithuanian or Turkish
)
GARBLE_SHARE = 0.02  # of the characters beyond ASCII. A long Western text has a few such slips.


def require_unpacked(size: int, path: Path) -> None:
    if size > UNPACKED_LIMIT:
        raise InputError(f"{path} unpacks to more than the limit of {UNPACKED_LIMIT >> 30} GB: {TOO_LARGE}")
    require_memory(COPIES * size, f"reading {path}", TOO_LARGE)


def require_table(n_rows: int, n_columns: int) -> None:
    if n_columns > COLUMN_LIMIT:
        raise InputError(f"it has {n_columns:,} columns, above the limit of {COLUMN_LIMIT:,}: put each sample in a row")
    require_memory(CELL_BYTES * n_rows * n_columns, f"a table of {n_rows:,} x {n_columns:,}", TOO_LARGE)


def read_text(path: str | os.PathLike, encoding: str | None = None, legacy: str | None = None) -> str:
    """The text of a file that may be gzipped, with `\\n` for every kind of line end.

    Without an `encoding`, it is UTF-8, UTF-16, or else `legacy`, which is Windows-1252 by default.
    """
    return read_utf8(Path(path), encoding, legacy).decode()


def read_utf8(path: Path, encoding: str | None, legacy: str | None) -> bytes:
    require_memory(COPIES * path.stat().st_size, f"reading {path}", TOO_LARGE)
    data = _unpack(path) if path.suffix.lower() == ".gz" else path.read_bytes()
    if encoding or not data.isascii():
        data = _decode(data, path, encoding, legacy).removeprefix("\ufeff").encode()
    if b"\0" in data:
        data = data.replace(b"\0", b"")
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _decode(data: bytes, path: Path, encoding: str | None, legacy: str | None) -> str:
    remedy = "name its encoding, as in --encoding windows-1251 or big5, or save it as UTF-8"
    if encoding:
        try:
            return data.decode(encoding)
        except (LookupError, UnicodeError) as error:
            raise InputError(f"{path} is not text in {encoding} ({error}): {remedy}") from error
    # Tables look like noise to a judge of prose, so take the strictest encoding that fits, not the "best".
    candidates = ["utf_8", "utf_16", "utf_32", legacy or "cp1252"]
    fits = charset_normalizer.from_bytes(data, cp_isolation=candidates, threshold=100.0, preemptive_behaviour=False)
    fit = min(fits, key=lambda fit: (fit.encoding != "utf_8", not fit.bom), default=None)
    if fit is None or (fit.encoding == "cp1252" and not legacy and _is_garbled(str(fit))):
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252: {remedy}")
    return str(fit)


def _is_garbled(text: str) -> bool:
    return len(_GARBLE.findall(text)) > GARBLE_SHARE * (len(text) - len(text.encode("ascii", "ignore")))


def _unpack(path: Path) -> bytes:
    data = bytearray()
    try:
        with gzip.open(path) as packed:
            while block := packed.read(2**24):
                require_unpacked(len(data) + len(block), path)
                data += block
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file ({error}): copy or pack it again") from error
    return bytes(data)
