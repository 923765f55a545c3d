"""EEG and MEG files, which MNE reads and writes."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from torchml.channels import SIGNAL_TYPES, good_channels, is_epoched, positions_of, read_channels
from torchml.eeg.extra import mne
from torchml.eeg.montage import guess_types, place_electrodes
from torchml.errors import InputError
from torchml.files.names import listed
from torchml.files.options import DEFAULT, Reading
from torchml.limits import require_memory

BYTES_PER_VALUE = 48  # the recording, its filtered and white copies and its sources, in float64, and room to spare
TRIGGERS = ("status", "trigger")  # MNE cuts channels of these names down to whole numbers when it reads an EDF
# MNE's advice to programmers, on things that are settled here.
SETTLED = "No coordinate information|Not setting positions|.* does not conform to MNE naming"


@dataclass
class EEGFile:
    """A recording. `values` is an MNE object whose good channels are `names`, with its types and positions guessed."""

    path: Path
    values: Any
    names: list[str]

    @property
    def rate(self) -> float:
        return self.values.info["sfreq"]

    @property
    def is_epoched(self) -> bool:
        return is_epoched(self.values)

    @property
    def suffix(self) -> str:
        """MNE warns about a file whose name does not say what it holds."""
        return "_epo.fif" if self.is_epoched else "_raw.fif"

    def rows(self) -> np.ndarray:
        """(samples, channels) of the used channels, with epochs end to end."""
        return np.concatenate(read_channels(self.values, self.names, blank_bad_spans=False).sequences)

    def describe(self) -> str:
        length = f"{len(self.values.times) / self.rate:,.1f} s"
        if self.is_epoched:
            length = f"{len(self.values):,} epochs of {length}"
        types = dict(zip(self.values.ch_names, self.values.get_channel_types(), strict=True))
        types |= dict.fromkeys(self.values.info["bads"], "marked bad or left out")
        others = [f"{name} ({kind})" for name, kind in types.items() if name not in self.names]
        lines = [f"Read {length} at {self.rate:g} Hz from {self.path}"]
        lines.append(f"  used ({len(self.names)}): {listed(self.names)}")
        if others:
            lines.append(f"  carried ({len(others)}): {listed(others)}")
        return "\n".join(lines)

    def write(self, path: Path, blocks: Iterable[np.ndarray], names: Sequence[str] | None = None) -> None:
        """Write new signals called `names`, or else the file as it is stored, with new values in the used channels."""
        signals = np.concatenate(list(blocks)).T
        if self.is_epoched:
            signals = signals.reshape(len(signals), len(self.values), -1).swapaxes(0, 1)
        with mne.use_log_level("error"):
            if names is not None:
                self._of_new_signals(signals, names).save(path)
                return
            stored = _open(self.path).load_data()
            stored.apply_function(lambda _: signals, self.names, channel_wise=False)
        _save(stored, path)

    def _of_new_signals(self, signals: np.ndarray, names: Sequence[str]) -> Any:
        old = self.values
        info = mne.create_info(list(names), self.rate, "misc")
        info.set_meas_date(old.info["meas_date"])
        if self.is_epoched:
            return mne.EpochsArray(signals, info, old.events, old.tmin, old.event_id, on_missing="ignore")
        new = mne.io.RawArray(signals, info, old.first_samp)
        notes = old.annotations  # those of single channels become everybody's
        new.annotations.append(notes.onset, notes.duration, notes.description)
        return new


def read_eeg(
    path: Path, reading: Reading = DEFAULT, columns: Sequence[str] | None = None, montage: str | None = None
) -> EEGFile:
    """Read the channels to learn from, or the `columns` that a model was trained on."""
    given = {option for option, value in vars(reading).items() if value}
    if given - {"use", "ignore", "trained"}:
        raise InputError(f"{path} is not a table: of the options for tables, it takes only --use and --ignore")
    path.stat()  # a file that is not there gets the usual message
    with _reading(path):
        recording = _open(path)
    n_values = len(recording.ch_names) * len(recording.times) * (len(recording) if is_epoched(recording) else 1)
    require_memory(BYTES_PER_VALUE * n_values, str(path), "resample it, or cut it shorter")
    with _reading(path):
        recording.load_data()
    guess_types(recording)
    _restore_bad_spans(recording)
    if columns is None:
        _choose(recording, reading, path)
        columns = good_channels(recording.info)
    elif marked := [name for name in columns if name in recording.info["bads"]]:
        raise InputError(f"{path} marks {listed(marked)} as bad, and the model uses that: fit one to this recording")
    positions_of(columns, recording.ch_names)
    place_electrodes(recording, _montage(montage) if montage else None)
    return EEGFile(path, recording, list(columns))


def _open(path: Path) -> Any:
    name = path.name.lower()
    if name.endswith(("epo.fif", "epo.fif.gz")):
        return mne.read_epochs(path, proj=False, preload=False)
    try:
        return mne.io.read_raw(path)
    except TypeError:  # how MNE says that an EEGLAB file holds epochs
        if not name.endswith(".set"):
            raise
        return mne.read_epochs_eeglab(path)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    with mne.use_log_level("warning"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", SETTLED)
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:  # a damaged file raises whatever it happens to
            cause = " ".join(str(error).split()) or type(error).__name__
            raise InputError(f"MNE cannot read {path}: {cause}") from error


def _restore_bad_spans(recording: Any) -> None:
    """A span that was exported to BrainVision as "BAD_move" comes back as "Comment/BAD_move", which MNE keeps in."""
    if is_epoched(recording):
        return
    notes = recording.annotations
    comments = [text for text in notes.description if text.lower().startswith("comment/bad")]
    notes.rename({text: text.partition("/")[2] for text in comments})


def _choose(recording: Any, reading: Reading, path: Path) -> None:
    """Make the good channels those that --use and --ignore ask for."""
    names = recording.ch_names
    used, ignored = _named(reading.use, names, path), _named(reading.ignore, names, path)
    if used:
        types = dict(zip(names, recording.get_channel_types(), strict=True))
        retyped = {name: "eeg" for name in used if types[name] not in SIGNAL_TYPES}
        recording.set_channel_types(retyped, on_unit_change="ignore", verbose="error")
        recording.info["bads"] = [name for name in names if types[name] in SIGNAL_TYPES and name not in used]
    recording.info["bads"] = list(dict.fromkeys([*recording.info["bads"], *ignored]))


def _named(choices: Sequence[str], names: Sequence[str], path: Path) -> list[str]:
    """The channels in lists such as "Fp1,Cz,3": names in any case, or positions from 0."""
    known = {str(position): name for position, name in enumerate(names)}
    known |= {name.lower().strip(". "): name for name in names}
    wanted = [part.lower().strip(". ") for choice in choices for part in choice.split(",")]
    if unknown := [name for name in wanted if name not in known]:
        raise InputError(f"{path} has no channel {unknown[0]!r}: it has {listed(names)}")
    return [known[name] for name in wanted]


def _montage(name_or_path: str) -> Any:
    known = mne.channels.get_builtin_montages()
    if name_or_path in known:
        return mne.channels.make_standard_montage(name_or_path)
    if not Path(name_or_path).is_file():
        raise InputError(f"--montage takes a file of positions or one of {', '.join(known)}, not {name_or_path!r}")
    with _reading(Path(name_or_path)):
        return mne.channels.read_custom_montage(name_or_path)


def _save(recording: Any, path: Path) -> None:
    with mne.use_log_level("warning"):  # such as that EDF pads to whole seconds
        if path.suffix == ".fif":
            recording.save(path, fmt="double")
            return
        if "stim" in recording or any(name.lower() in TRIGGERS for name in recording.ch_names):
            raise InputError(f"{path.suffix} would round the codes in the trigger channel: drop --format")
        options = {} if is_epoched(recording) else {"physical_range": "channelwise"}  # the finest steps that EDF has
        try:
            recording.export(path, **options)
        except (ValueError, RuntimeError) as error:
            raise InputError(f"the recording cannot be written as {path.suffix} ({error}): drop --format") from error
