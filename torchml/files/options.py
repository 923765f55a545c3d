"""What a user can say about a table, to settle what the file itself leaves open."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from torchml.errors import InputError

NO_CODE = "none"  # given as a missing value, it says that numbers which look like codes for gaps are data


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
        encoding: The name of a text file's encoding.
        trained: How a model's training file was read. It settles only what this file leaves open.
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
    encoding: str | None = None
    trained: "Reading | None" = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is '.' or ',', not {self.decimal!r}")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InputError(f"--delimiter is one character, 'tab' or 'space', not {self.delimiter!r}")
        if self.dates not in (None, "day-first", "month-first") and "%" not in self.dates:
            raise InputError(f"--dates is day-first, month-first or a format such as %d.%m.%y, not {self.dates!r}")

    @property
    def codes(self) -> list[str]:
        """The values that stand for a gap."""
        return [value for value in self.missing if value != NO_CODE]

    @property
    def earlier(self) -> "Reading":
        return self.trained or DEFAULT

    def after(self, trained: "Reading") -> "Reading":
        """These options, for a file that is given to a model whose training file was read as `trained`."""
        return replace(self, missing=[*trained.missing, *self.missing], trained=trained)

    def to_json(self) -> dict[str, Any]:
        given = asdict(replace(self, trained=None))
        return {name: value for name, value in given.items() if value not in (None, (), [])}

    @classmethod
    def from_json(cls, given: Mapping[str, Any]) -> "Reading":
        return cls(**given)


DEFAULT = Reading()
