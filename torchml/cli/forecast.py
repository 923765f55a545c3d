"""`torchml forecast`: the next values of a series, with intervals and a backtest."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from torchml.cli.options import whole_numbers
from torchml.cli.run import Run
from torchml.cli.terminal import is_first_process, say
from torchml.errors import InputError
from torchml.files.options import DEFAULT, Reading

if TYPE_CHECKING:
    from torchml.files.table import Table
    from torchml.forecast.series import Series

LISTED_STEPS = 12


def command(
    file: Annotated[Path, typer.Argument(help="A table with a row for each time.")],
    run: Run,
    reading: Reading = DEFAULT,
    column: Annotated[str | None, typer.Option(help="The series, by name or by position from 0.")] = None,
    horizon: Annotated[int, typer.Option(help="How many steps to forecast.", min=1)] = 1,
    inputs: Annotated[str | None, typer.Option(help="Other series that may help.", metavar="A,B")] = None,
    time: Annotated[
        str | None, typer.Option(help="The time column, several such as year,month, or none.", show_default="found")
    ] = None,
    every: Annotated[str | None, typer.Option(help="First average over steps such as 15min, 1D or MS.")] = None,
    periods: Annotated[
        str | None, typer.Option(help="The cycles' lengths in steps.", metavar="24,168", show_default="found")
    ] = None,
    coverage: Annotated[float, typer.Option(help="The share of values that an interval holds.")] = 0.9,
    paper: Annotated[bool, typer.Option("--paper", help="Use the 1998 recipe: one small map.")] = False,
    backtest: Annotated[bool, typer.Option(help="Also fit without the last fifth, and test on it.")] = True,
) -> dict[str, Any]:
    """Forecast a series, with intervals and a backtest."""
    from torchml.checks import positive
    from torchml.files.table import read_table
    from torchml.forecast.forecaster import Forecaster
    from torchml.forecast.timeline import time_columns

    with run.start("forecast"):
        positive("--coverage", coverage, at_most=1)
        table = read_table(file, reading)
        clock = time_columns(table) if time is None else _columns(table, time)
        target = _target(table, column, clock)
        names = list(dict.fromkeys([target, *_columns(table, inputs or "none")]))
        series = _series(table, names, clock, every, run)
        given = None if periods is None else whole_numbers(periods, "--periods")

        def train(values: Any, **options: Any) -> Forecaster:
            make = Forecaster.paper if paper else Forecaster
            model = make(horizon, periods=given or _cycles(values, series.calendar.cycles))
            return run.fit(model, values, weights=series.observed[: len(values)], **options)

        model = train(series.values.to_numpy())
        run.save_model(
            model, columns=names, time=clock, every=every, step=series.calendar.step, coverage=coverage,
            has_header=table.has_header,
        )  # fmt: skip
        run.metrics.update(periods=model.cycles, maps=[design._asdict() for design in model.designs])
        _forecast(model, series, horizon, coverage, run)
        if backtest:
            _backtest(lambda past: train(past, log_dir=None, resume=None), series, horizon, coverage, run)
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
    from torchml.files.table import read_table
    from torchml.forecast.timeline import time_columns

    if len(files) > 1:
        raise InputError(f"a forecast follows one history, and there are {len(files)} files: give one")
    if horizon and horizon > model.horizon:
        raise InputError(f"the model forecasts {model.horizon} steps: train another with --horizon {horizon}")
    table = read_table(files[0], reading)
    if not notes["has_header"] and not table.has_header:
        names, clock = ([table.column(name) for name in notes[key]] for key in ("columns", "time"))
    elif table.has_header:
        names, clock = table.match(notes["columns"]), table.match(notes["time"]) if notes["time"] else []
    else:
        names, clock = table.match(notes["columns"]), time_columns(table)
    series = _series(table, names, clock, notes["every"], run)
    if clock and series.calendar.step != notes["step"]:
        raise InputError(
            f"the model was trained on steps of {notes['step']}, and {files[0]} has steps of "
            f"{series.calendar.step}: train another model on it"
        )
    _forecast(model, series, horizon or model.horizon, notes["coverage"], run)


def demo(folder: Path) -> str:
    import numpy as np
    import pandas as pd

    times, random = pd.date_range("2025-01-06", periods=24 * 7 * 8, freq="h"), np.random.default_rng(0)
    daytime = np.exp(-(((times.hour - 13) / 4.5) ** 2)) * np.where(times.day_of_week < 5, 40, 15)
    weather = np.convolve(random.normal(size=len(times)), 0.97 ** np.arange(200))[: len(times)]
    demand = pd.DataFrame({"time": times, "demand": (60 + daytime + weather).round(1)})
    demand.drop([300, 301, 900]).to_csv(folder / "demand.csv", index=False)
    scores = command(folder / "demand.csv", Run(folder / "forecast"), horizon=24)["backtest"]
    ours, naive = scores["forecast"]["mae"], scores["seasonal_naive"]["mae"]
    return (
        f"The forecaster missed a day of made-up demand by {ours:.1f}, where repeating last week missed by {naive:.1f}."
    )


def _columns(table: "Table", wanted: str) -> list[str]:
    parts = [wanted] if wanted in table.names else [] if wanted.lower() == "none" else wanted.split(",")
    return [table.column(part) for part in parts]


def _target(table: "Table", column: str | None, clock: list[str]) -> str:
    if column is not None:
        return table.column(column)
    numeric = [name for name in table.numeric if name not in clock]
    if len(numeric) != 1:
        names = ", ".join((numeric or table.names)[:30])
        raise InputError(f"{table.path} has {len(numeric)} columns of numbers: give --column one of {names}")
    return numeric[0]


def _series(table: "Table", names: list[str], clock: list[str], every: str | None, run: Run) -> "Series":
    import pandas as pd

    from torchml.forecast.series import repair
    from torchml.forecast.timeline import read_times

    clock = [name for name in clock if name not in names]
    say(table.describe(clock + names))
    rows = pd.DataFrame(table.numbers(names, gaps=True), read_times(table, clock), names)
    if (timeless := rows.index.isna() & rows[names[0]].notna().to_numpy()).any():
        row = table.rows[timeless.argmax()]
        raise InputError(f"{table.path}, row {row} has a value but no valid time: correct it, or give --skip {row}")
    series = repair(rows[rows.index.notna()], every)
    say("\n".join(series.describe()))
    run.save_csv("repairs.csv", series.repairs.assign(time=series.labels(series.repairs["time"])))
    repairs = {"rows out of order": series.out_of_order} | series.repairs["repair"].value_counts().to_dict()
    run.metrics.update(column=names[0], steps=len(series.values), step=series.calendar.step, repairs=repairs)
    return series


def _cycles(values: Any, of_calendar: tuple[int, ...]) -> list[int]:
    """The calendar's cycles, unless the series shows a cycle that has nothing to do with them."""
    from torchml.data import Data
    from torchml.forecast.cycles import find_periods

    found = find_periods(Data.of(values)[:][:, 0], len(values))
    agree = not found or any(cycle % found[0] == 0 or abs(cycle - found[0]) <= cycle / 20 for cycle in of_calendar)
    return list(of_calendar) if of_calendar and agree else found


def _forecast(model: Any, series: "Series", horizon: int, coverage: float, run: Run) -> None:
    import pandas as pd

    from torchml.plots.forecast import outlook

    values, times = series.values.to_numpy(), series.following(horizon)
    middle, lower, upper = (each[:horizon, 0] for each in (model.forecast(values), *model.interval(values, coverage)))
    frame = pd.DataFrame({"time": series.labels(times), "forecast": middle, "lower": lower, "upper": upper})
    run.save_csv("forecast.csv", frame)
    past = series.values.iloc[-max(4 * horizon, 2 * max(model.cycles, default=0), 60) :, 0]
    picture = outlook(past.to_numpy(), middle, lower, upper, past.index.append(times), str(past.name))
    run.save_figure("forecast.png", picture)
    say(f"Forecast, with a {coverage * 100:g}% interval:")
    say(frame.to_string(index=False, max_rows=LISTED_STEPS, float_format="{:.6g}".format))


def _backtest(train: Any, series: "Series", horizon: int, coverage: float, run: Run) -> None:
    import pandas as pd

    from torchml.forecast.backtest import backtest
    from torchml.forecast.windows import length_needed
    from torchml.plots import forecast as plots

    n_steps = len(series.values)
    start = min(n_steps * 4 // 5, n_steps - horizon)
    if start < length_needed(horizon):
        return say(f"No backtest: this horizon needs {max(length_needed(horizon) + horizon, 14)} steps for one")
    result = backtest(train, series.values.to_numpy(), start, observed=series.observed, coverage=coverage)
    if not is_first_process():
        return
    run.metrics["backtest"] = scores = result.scores()
    methods = {name: getattr(result, name)[..., 0] for name in ("forecast", "autoregression", "seasonal_naive")}
    truth, lower, upper = (each[..., 0] for each in (result.truth, result.lower, result.upper))
    errors = {f"{name}_mae": (each - truth).abs().nanmean(0).numpy() for name, each in methods.items()}
    run.save_csv("backtest.csv", pd.DataFrame({"steps_ahead": range(1, horizon + 1)} | errors))
    times = series.values.index[(result.origins + horizon - 1).clamp(max=n_steps - 1).numpy()]
    run.save_figure("backtest.png", plots.backtest(times, truth, methods, lower, upper, series.values.columns[0]))
    first = series.labels(series.values.index[start : start + 1])[0]
    say(f"Backtest: {scores['forecasts']:,} forecasts from {first} on, by a model that was fitted before then")
    table = pd.DataFrame({name.replace("_", " "): scores[name] for name in methods}).T.rename(columns=str.upper)
    say(table.to_string(float_format="{:.5g}".format))
    say(f"The {coverage * 100:g}% intervals held {scores['coverage']:.1%} of the values")
