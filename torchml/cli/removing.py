"""`torchml apply --remove`: a recording without some of its sources."""

from enum import StrEnum
from pathlib import Path
from typing import Any

import torchml
from torchml import files, reports
from torchml.cli.recordings import is_eeg
from torchml.cli.run import Run
from torchml.cli.terminal import say
from torchml.errors import InputError

KINDS = ("eye", "heart", "muscle", "line", "other")
EEG_DRIFT = 0.1  # Hz: a blink has much of its power between this and 1 Hz, and the electrodes' drift lies below


class Format(StrEnum):
    fif = "fif"
    edf = "edf"
    bdf = "bdf"
    vhdr = "vhdr"
    set = "set"


def remove_from(
    recording: Any, model: Any, model_path: Path, choice: str, unfiltered: bool, format: Format | None, run: Run
) -> None:
    if format and not is_eeg(recording.path):
        raise InputError("--format is for EEG files: other recordings are written as they came")
    removed = _components(choice, model_path)
    high_pass: Any = model[0] if isinstance(model, torchml.Pipeline) else None
    remark = ""
    if high_pass is None:
        cleaned = torchml.without(model, recording.values, removed)
    elif unfiltered:
        cleaned = torchml.without(model, recording.values, removed, above=high_pass.cutoff)
    elif is_eeg(recording.path):
        above = 0 if recording.is_epoched else min(EEG_DRIFT, high_pass.cutoff)  # an epoch is too short for drift
        cleaned = torchml.without(model, recording.values, removed, above)
    else:
        cleaned = torchml.without(model, recording.values, removed, filtered=True)
        remark = f", above {high_pass.cutoff:g} Hz"

    name = f"cleaned{recording.suffix}" if format in (None, Format.fif) else f"cleaned.{format}"
    if is_eeg(recording.path) and removed:
        cleaned = cleaned.hold()  # it is read twice
        run.write(reports.cleaning_report(recording.rows(), cleaned[:].cpu().numpy(), recording.names, recording.rate))
    recording.write(run.path(name), (block.cpu().numpy() for block in cleaned.blocks()))
    run.metrics.update(rows=len(cleaned), removed=removed)
    if removed:
        say(f"Wrote {name} without sources {','.join(map(str, removed))}{remark}")
    else:
        say(f"Wrote {name} with nothing removed: no source is of the kind {choice}")


def numbers_and_kinds(choice: str) -> tuple[list[int], list[str]]:
    """What --remove lists.

    >>> numbers_and_kinds("Eye, 3,pop2")
    ([3], ['eye', 'pop2'])
    """
    words = choice.lower().replace(",", " ").split()
    numbers = [int(word) for word in words if word.isdecimal()]
    kinds = [word for word in words if not word.isdecimal()]
    return numbers, kinds


def _components(choice: str, model_path: Path) -> list[int]:
    numbers, kinds = numbers_and_kinds(choice)
    if kinds or not numbers:
        of_kind = _of_each_kind(model_path)
        if not of_kind:
            raise InputError(f"--remove takes whole numbers such as 2,5, not {choice!r}: only EEG sources have kinds")
        if not kinds or not set(kinds) <= of_kind.keys():
            raise InputError(f"--remove takes numbers and kinds ({', '.join(of_kind)}), not {choice!r}")
        numbers += [number for kind in kinds for number in of_kind[kind]]
    return sorted(set(numbers))


def _of_each_kind(model_path: Path) -> dict[str, list[int]]:
    """From the run's components.csv, where the user may have corrected them. A model alone has them as they were."""
    path = model_path.with_name("components.csv")
    table = files.read_table(path) if path.exists() else None
    if table is None or "kind" not in table.names:
        return files.read_notes(model_path).get("kinds") or {}
    of_kind: dict[str, list[int]] = {kind: [] for kind in KINDS}
    for (number,), kind in zip(table.numbers(["component"]), table.texts("kind"), strict=True):
        of_kind.setdefault(kind.strip().lower() or "other", []).append(int(number))
    return of_kind
