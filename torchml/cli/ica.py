"""`torchml ica`: separate a multichannel recording into independent sources."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import torchml
from torchml.cli.options import whole_numbers
from torchml.cli.run import Run
from torchml.cli.solvers import Method, solver
from torchml.cli.terminal import is_first_process, say
from torchml.errors import InputError
from torchml.files.options import DEFAULT, Reading

if TYPE_CHECKING:
    from torchml.data import Data
    from torchml.files.recordings import Recording

PLOTTED_ROWS, PLOTTED_SOURCES, LISTED_SOURCES = 200_000, 32, 10


def command(
    files: Annotated[list[Path], typer.Argument(help="A table, .npy or wav, or a wav for each microphone.")],
    run: Run,
    reading: Reading = DEFAULT,
    method: Annotated[Method, typer.Option(help="The solver.")] = Method.natural_gradient,
    components: Annotated[int | None, typer.Option(help="How many.", min=1, show_default="the rank")] = None,
    rate: Annotated[float | None, typer.Option(help="Samples a second. A wav knows its own.")] = None,
    highpass: Annotated[float | None, typer.Option(help="Remove drift below this many Hz first.")] = None,
    tol: Annotated[float | None, typer.Option(help="Where natural-gradient and fastica stop.")] = None,
    max_iter: Annotated[int | None, typer.Option(help="Their limit of iterations.", min=1)] = None,
    layers: Annotated[int | None, typer.Option(help="The number of layers of lmica.", min=1)] = None,
) -> dict[str, Any]:
    """Separate a recording into independent sources."""
    from torchml.files.recordings import read_recording

    with run.start("ica"):
        ica = solver(method, n_components=components, tol=tol, max_iter=max_iter, n_layers=layers)
        recording = read_recording(files, reading)
        say(recording.describe())
        if len(recording.names) < 2:
            raise InputError(f"{files[0]} has one channel, and ICA needs one for each source: give two or more")
        if rate and recording.rate and rate != recording.rate:
            raise InputError(f"{files[0]} has {recording.rate:g} samples a second, not {rate:g}: drop --rate")
        rate = recording.rate or rate
        if rate is not None and not rate > 0:
            raise InputError(f"--rate must be above 0, not {rate:g}")
        if highpass is not None and rate is None:
            raise InputError("--highpass needs --rate, the number of samples a second")
        model = ica if highpass is None or rate is None else torchml.Pipeline(torchml.HighPass(highpass, rate), ica)

        run.fit(model, recording.values)
        run.save_model(model, columns=recording.names, rate=rate)
        run.metrics.update(method=method, highpass=highpass, converged=getattr(ica, "converged", None))
        if is_first_process():
            _write_sources(model, recording, rate, run)
    return run.metrics


def apply(
    model: Any,
    notes: dict[str, Any],
    files: list[Path],
    run: Run,
    reading: Reading,
    *,
    remove: Annotated[
        str | None, typer.Option(help="ICA: write the recording without these sources.", metavar="0,3")
    ] = None,
    unfiltered: Annotated[
        bool, typer.Option("--unfiltered", help="ICA: with --remove, keep the drift that --highpass removes.")
    ] = False,
) -> None:
    from torchml.files.recordings import read_recording

    removed = None if remove is None else whole_numbers(remove, "--remove")
    recording = read_recording(files, reading, notes["columns"])
    say(recording.describe())
    *filters, ica = _stages(model)
    if filters and recording.rate not in (None, notes["rate"]):
        raise InputError(f"the model's filter is for {notes['rate']:g} Hz, not {recording.rate:g}: resample")
    if removed is None:
        return _write_sources(model, recording, recording.rate or notes["rate"], run)

    filters = [] if unfiltered else filters
    cleaned = _through(filters, ica, recording).map(lambda x: ica.remove(x, removed))
    name = f"cleaned{recording.suffix}"
    recording.write(run.path(name), (block.numpy() for block in cleaned.blocks()))
    run.metrics.update(rows=len(cleaned), removed=removed)
    say(f"Wrote {name} without sources {remove}" + "".join(f", above {f.cutoff:g} Hz" for f in filters))


def _stages(model: Any) -> list[Any]:
    from torchml.pipeline import Pipeline

    return list(Pipeline.of(model))


def _through(filters: list[Any], ica: Any, recording: "Recording") -> "Data":
    data = ica.read(recording.values)
    for stage in filters:
        data = data.map(stage, stage.context)
    return data


def _write_sources(model: Any, recording: "Recording", rate: float | None, run: Run) -> None:
    import pandas as pd
    import torch

    from torchml.plots.signals import traces

    *filters, ica = _stages(model)
    sources = _through(filters, ica, recording).map(ica)
    names = [f"source_{number}" for number in range(sources.n_features)]
    moments = torch.zeros(4, len(names), dtype=torch.float64)
    shown: list[torch.Tensor] = []

    def blocks() -> Iterator[Any]:
        """One pass gives the file, the moments and the start for the plot."""
        for rows in sources.slices():
            y = sources[rows]
            squares = y * y
            moments.add_(torch.stack([p.sum(0) for p in (y, squares, squares * y, squares * squares)]))
            if rows.start < PLOTTED_ROWS:
                shown.append(y[: PLOTTED_ROWS - rows.start, :PLOTTED_SOURCES].clone())
            yield y.numpy()

    recording.write(run.path(f"sources{recording.suffix}"), blocks(), names)
    run.save_figure("sources.png", traces(torch.cat(shown), names[:PLOTTED_SOURCES], rate))

    m1, m2, m3, m4 = moments / len(sources)
    variance = m2 - m1**2
    components = {
        "variance_explained": ica.explained,
        "kurtosis": (m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4) / variance**2 - 3,
        "skew": (m3 - 3 * m1 * m2 + 2 * m1**3) / variance**1.5,
    }
    table = pd.DataFrame({name: values.float().numpy() for name, values in components.items()})
    table = table.reset_index(names="component")
    run.save_csv("components.csv", table)
    mixing = pd.DataFrame(ica.mixing.numpy(), index=recording.names, columns=names)
    run.save_csv("mixing.csv", mixing.reset_index(names="channel"))
    run.metrics.update(rows=len(sources), components=len(names), variance_explained=ica.explained.sum())

    say(table.head(LISTED_SOURCES).to_string(index=False, float_format="{:.3f}".format))
    if len(names) > LISTED_SOURCES:
        spikiest = table["kurtosis"].fillna(0).idxmax()
        say(f"Of all {len(names)}, source {spikiest} has the highest kurtosis: {table['kurtosis'][spikiest]:.1f}")
