"""What a user can say about a table, to settle what the file itself leaves open."""

from collections.abc import Sequence
from dataclasses import dataclass

from torchml.errors import InputError


@dataclass(frozen=True)
class Reading:
    """Rows are numbered from 1, as a spreadsheet shows them; `None` leaves a matter to the file.

    Arguments:
        missing: Values that stand for a gap.
        decimal: The decimal mark, "." or ",".
        delimiter: The character between cells; " " is any run of blanks.
        header: The row that holds the column names, or 0 if none does.
        skip: Rows to leave out.
        sheet: A workbook's sheet, by name or position.
        dates: "day-first", "month-first" or a `strptime` format.
        use: The only columns to learn from.
        ignore: Columns to carry along and not learn from.
    """

    missing: Sequence[str] = ()
    decimal: str | None = None
    delimiter: str | None = None
    header: int | None = None
    skip: Sequence[int] = ()
    sheet: str | None = None
    dates: str | None = None
    use: Sequence[str] = ()
    ignore: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is '.' or ',', not {self.decimal!r}")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InputError(f"--delimiter is one character, 'tab' or 'space', not {self.delimiter!r}")


DEFAULT = Reading()
