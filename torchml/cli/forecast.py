"""`torchml forecast`: the next values of one series or thousands, with intervals and a backtest."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import torchml
from torchml import files, forecast, reports
from torchml.cli.run import Run
from torchml.cli.terminal import say
from torchml.errors import InputError
from torchml.files.options import DEFAULT, Reading


def command(
    file: Annotated[Path, typer.Argument(help="A table with a column for each series, or with a column of ids.")],
    run: Run,
    reading: Reading = DEFAULT,
    column: Annotated[
        str | None, typer.Option(help="The series, by name or by position from 0.", show_default="all")
    ] = None,
    horizon: Annotated[int, typer.Option(help="How many steps to forecast.", min=1)] = 1,
    id: Annotated[
        str | None, typer.Option(help="The columns that tell the series apart, or none.", show_default="found")
    ] = None,
    inputs: Annotated[
        str | None,
        typer.Option(help="Other columns that may help, or none.", metavar="A,B", show_default="those with a future"),
    ] = None,
    holidays: Annotated[
        str | None, typer.Option(help="Learn what public holidays do, as in US or DE-BY.", metavar="COUNTRY")
    ] = None,
    time: Annotated[
        str | None, typer.Option(help="The time column, several such as year,month, or none.", show_default="found")
    ] = None,
    every: Annotated[str | None, typer.Option(help="First join the rows over steps such as 15min, 1D or MS.")] = None,
    aggregate: Annotated[
        Literal["sum", "mean"] | None,
        typer.Option(help="How the rows of a step are joined. With sum, a step without a row is 0."),
    ] = None,
    periods: Annotated[
        str | None, typer.Option(help="The cycles' lengths in steps.", metavar="24,168", show_default="found")
    ] = None,
    coverage: Annotated[float, typer.Option(help="The share of values that an interval holds.")] = 0.9,
    paper: Annotated[bool, typer.Option("--paper", help="Use the 1998 recipe: one small map.")] = False,
    backtest: Annotated[bool, typer.Option(help="Also fit without the last fifth, and test on it.")] = True,
) -> dict[str, Any]:
    """Forecast one series or thousands, with intervals and a backtest."""
    with run.start("forecast"):
        if not 0 < coverage <= 1:
            raise InputError(f"--coverage must be a number above 0 and at most 1, not {coverage}")
        table = files.read_table(file, reading)
        layout = files.SeriesLayout.find(table, horizon, column, inputs or ("none" if paper else None), time, id)
        layout = replace(layout, every=every, aggregate=aggregate, holidays=holidays)
        say(table.describe(layout.used))
        series, layout = files.read_series(table, layout, horizon)
        if paper and series.known:
            raise InputError("--paper uses no holidays or future inputs: leave out one or the other")

        make = torchml.Forecaster.paper if paper else torchml.Forecaster
        cycles = series.periods() if periods is None else _periods(periods)
        histories = series.histories()
        model = run.fit(make(horizon, periods=cycles, known_inputs=len(series.known)), histories)
        run.save_model(model, **asdict(layout), step=series.calendar.step, coverage=coverage)

        def train(past: Any) -> torchml.Forecaster:
            return run.fit(model.unfitted(), past, log_dir=None, resume=None)

        result = None
        if backtest and (start := forecast.backtest.usual_start(model, series.lengths.tolist())):
            result = forecast.backtest.backtest(train, histories, start, coverage=coverage)
        run.write(reports.forecast_report(model, series, coverage, backtest=result))
        if backtest and result is None:
            say("No backtest: the data is too short to hold out a horizon.")
    return run.metrics


def apply(
    model: Any,
    notes: dict[str, Any],
    files: list[Path],
    run: Run,
    reading: Reading,
    *,
    horizon: Annotated[int | None, typer.Option(help="Forecast: fewer steps than it was trained for.", min=1)] = None,
) -> None:
    if len(files) > 1:
        raise InputError(f"a forecast follows one table, and there are {len(files)} files: give one")
    if horizon and horizon > model.horizon:
        raise InputError(f"the model forecasts {model.horizon} steps: train another with --horizon {horizon}")
    series = _read_as_trained(files[0], reading, notes, horizon or model.horizon)
    run.write(reports.forecast_report(model, series, notes["coverage"], horizon))


def _read_as_trained(file: Path, reading: Reading, notes: dict[str, Any], horizon: int) -> "forecast.Series":
    table = files.read_table(file, reading)
    layout = files.SeriesLayout.remembered(notes, table)
    say(table.describe(layout.used))
    series, _ = files.read_series(table, layout, horizon)
    if (layout.time or layout.across) and series.calendar.step != notes["step"]:
        raise InputError(
            f"the model was trained on steps of {notes['step']}, and {file} has steps of "
            f"{series.calendar.step}: train another model on it"
        )
    return series


def _periods(text: str) -> list[float]:
    try:
        return [] if text.lower() == "none" else [float(part) for part in text.replace(",", " ").split()]
    except ValueError as error:
        raise InputError(f"--periods takes numbers with commas between, such as 24,168, not {text!r}") from error
