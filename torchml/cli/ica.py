"""`torchml ica`: separate a multichannel recording into independent sources."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import torchml.files
from torchml import reports
from torchml.cli import recordings
from torchml.cli.options import Validation
from torchml.cli.removing import Format, numbers_and_kinds, remove_from
from torchml.cli.run import Run
from torchml.cli.solvers import Method, solver
from torchml.cli.terminal import is_first_process, say
from torchml.errors import InputError
from torchml.files.options import DEFAULT, Reading

EEG_HIGHPASS = 1.0  # Hz: ICA separates EEG best above this (Winkler et al. 2015)
EEG_METHOD = Method.adaptive
MEASURED_EVERY = 10  # steps: measuring the left-out rows costs about as much as a step
FILES = "An EEG file, table, .npy or wav. Several are subjects with a model each, but sound files are microphones."


def command(
    files: Annotated[list[Path], typer.Argument(help=FILES)],
    run: Run,
    reading: Reading = DEFAULT,
    method: Annotated[
        Method | None, typer.Option(help="The solver.", show_default="adaptive for EEG, or natural-gradient")
    ] = None,
    components: Annotated[int | None, typer.Option(help="How many.", min=1, show_default="the rank")] = None,
    rate: Annotated[float | None, typer.Option(help="Samples a second. EEG and sound files know their own.")] = None,
    highpass: Annotated[
        float | None, typer.Option(help="Fit above this many Hz; 0 for no filter.", show_default="1 for EEG, or 0")
    ] = None,
    repeats: Annotated[int, typer.Option(help="Fit with this many seeds, and mark unstable sources.", min=1)] = 1,
    montage: Annotated[
        str | None, typer.Option(help="EEG: the electrodes' positions, as a file or one of MNE's names.")
    ] = None,
    tol: Annotated[float | None, typer.Option(help="Where the solver stops, unless it is lmica.")] = None,
    max_iter: Annotated[int | None, typer.Option(help="Its limit of iterations.", min=1)] = None,
    layers: Annotated[int | None, typer.Option(help="The number of layers of lmica.", min=1)] = None,
    validation: Validation = None,
) -> dict[str, Any]:
    """Separate a recording into independent sources."""
    with run.start("ica"):
        for subject, paths in recordings.subjects(files).items():
            is_eeg = recordings.is_eeg(paths[0])
            chosen = method or (EEG_METHOD if is_eeg else Method.natural_gradient)
            cutoff = EEG_HIGHPASS if is_eeg and highpass is None else highpass
            ica = solver(chosen, n_components=components, tol=tol, max_iter=max_iter, n_layers=layers)
            recording = recordings.read(paths, reading, montage=montage)
            if subject and validation:
                raise InputError("--validation is for one subject: give one recording, or leave it out")
            its_rate = _rate_of(recording, rate)
            left_out = _left_out(validation, reading, recording, its_rate) if validation else None
            part = run.part(subject) if subject else run
            part.metrics.update(method=chosen, highpass=cutoff)
            _separate(ica, recording, left_out, its_rate, cutoff, repeats, part)
            if subject:
                run.metrics.setdefault("subjects", {})[subject] = part.metrics
        if "subjects" in run.metrics and is_first_process():
            run.write(reports.subjects_report(run.metrics["subjects"]))
    _suggest_cleaning(run.metrics)
    return run.metrics


def _suggest_cleaning(metrics: dict[str, Any]) -> None:
    """Say which command comes next, if there are artefacts."""
    subjects = metrics["subjects"].values() if "subjects" in metrics else [metrics]
    kinds = [kind for subject in subjects for kind, numbers in subject.get("kinds", {}).items() if numbers]
    if kinds:
        say(f"To clean the recording: torchml apply FOLDER FILE --remove {','.join(dict.fromkeys(kinds))}")


def apply(
    model_path: Path,
    files: list[Path],
    run: Run,
    reading: Reading,
    *,
    remove: Annotated[
        str | None, typer.Option(help="ICA: write the recording without these sources.", metavar="eye,heart,3")
    ] = None,
    unfiltered: Annotated[
        bool, typer.Option("--unfiltered", help="ICA: with --remove, leave all that is below --highpass as it is.")
    ] = False,
    format: Annotated[
        Format | None, typer.Option(help="ICA: the format of a cleaned EEG file.", show_default="fif")
    ] = None,
) -> None:
    if remove is None and (unfiltered or format):
        raise InputError("--unfiltered and --format are for the cleaned recording: give --remove too")
    subjects = recordings.subjects(files)
    models = {subject: recordings.model_for(paths[0], model_path) for subject, paths in subjects.items()}
    numbers, _ = numbers_and_kinds(remove or "")
    if numbers and len(set(models.values())) > 1:
        raise InputError("a number is another source in each subject: give --remove kinds, or one subject at a time")
    for subject, paths in subjects.items():
        model = torchml.load(models[subject]).to(run.device())
        notes = torchml.files.read_notes(models[subject])
        recording = recordings.read(paths, reading, notes["columns"])
        is_filtered = isinstance(model, torchml.Pipeline)
        if is_filtered and recording.rate not in (None, notes["rate"]):
            raise InputError(f"the model's filter is for {notes['rate']:g} Hz, not {recording.rate:g}: resample")
        part = run.part(subject) if subject else run
        if remove is None:
            part.write(_report(model, recording, recording.rate or notes["rate"]))
        else:
            remove_from(recording, model, models[subject], remove, unfiltered, format, part)


def _rate_of(recording: Any, given: float | None) -> float | None:
    if given is not None and not given > 0:
        raise InputError(f"--rate must be above 0, not {given:g}")
    if given and recording.rate and given != recording.rate:
        raise InputError(f"{recording.path} has {recording.rate:g} samples a second, not {given:g}: drop --rate")
    return recording.rate or given


def _left_out(file: Path, reading: Reading, recording: Any, rate: float | None) -> Any:
    left_out = recordings.read([file], DEFAULT.after(reading), recording.names)
    if rate and left_out.rate not in (None, rate):
        raise InputError(f"{file} has {left_out.rate:g} samples a second, not {rate:g}: resample it")
    return left_out.values


def _separate(
    ica: Any, recording: Any, left_out: Any, rate: float | None, cutoff: float | None, repeats: int, run: Run
) -> None:
    if len(recording.names) < 2:
        raise InputError(f"{recording.path} has one channel, and ICA needs one for each source: give two or more")
    model = ica
    if cutoff:
        if rate is None:
            raise InputError("--highpass needs --rate, the number of samples a second")
        model = torchml.Pipeline(torchml.HighPass(cutoff, rate), ica)

    run.config.configure(model)  # the screening heeds the user's `robust`
    rows = torchml.screened(model, recording.values)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the ICA left out")  # the report says so too
        measured = None if left_out is None else torchml.screened(model, left_out)
        run.fit(model, rows, measured, val_check_interval=MEASURED_EVERY)
        seeds = range(run.seed + 1, run.seed + repeats)
        others = [run.fit(model.unfitted(), rows, seed=seed, log_dir=None) for seed in seeds]

    run.metrics.update(converged=getattr(ica, "converged", None))
    if is_first_process():
        run.write(_report(model, recording, rate, torchml.stability(model, others) if others else None))
        run.save_model(model, columns=recording.names, rate=rate, kinds=run.metrics.get("kinds"))


def _report(model: Any, recording: Any, rate: float | None, stability: Any = None) -> "reports.Report":
    sources = torchml.Sources(model, recording.values, recording.names)
    if recordings.is_eeg(recording.path):
        report = reports.eeg_report(sources, stability=stability)
    else:
        report = reports.ica_report(sources, rate=rate, stability=stability)

    def blocks() -> Iterator[Any]:
        return (block.cpu().numpy() for block in sources.data.blocks())

    report.outputs[f"sources{recording.suffix}"] = lambda path: recording.write(path, blocks(), sources.labels)
    return report
