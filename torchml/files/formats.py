"""Which reader takes a file, by its extension."""

from pathlib import Path

from torchml.errors import InputError
from torchml.files.delimited import read_delimited
from torchml.files.grid import Grid
from torchml.files.options import Reading
from torchml.files.text import read_utf8
from torchml.files.typed import read_json_lines, read_parquet, read_workbook


def format_of(path: Path) -> str:
    """A file's extension in lower case, less `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_cells(path: Path, reading: Reading) -> Grid:
    form = format_of(path)
    if form in (".xlsx", ".xlsm"):
        return read_workbook(path, reading)
    if form in (".parquet", ".pq"):
        return read_parquet(path)
    if form in (".xls", ".ods", ".zip", ".npy", ".npz", ".wav", ".mat", ".pdf", ".docx"):
        raise InputError(f"a {form} file is not read as a table: save it as CSV or xlsx")
    data = read_utf8(path, reading.encoding, reading.earlier.encoding)
    if form in (".jsonl", ".ndjson", ".json"):
        return read_json_lines(data.decode())
    return read_delimited(data, reading, may_be_prose=form not in (".csv", ".tsv"))
