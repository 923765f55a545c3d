"""A forecast with its interval, what was repaired on the way, and how a backtest went."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchml.forecast.backtest import METHODS, Backtest
from torchml.forecast.forecaster import Forecaster, Outlook
from torchml.forecast.history import nested
from torchml.forecast.seasons import steps_needed
from torchml.forecast.series import Series
from torchml.plots import forecast as plots
from torchml.reports.report import Report

LISTED_STEPS, DRAWN_SERIES = 12, 6
FEWEST_DRAWN_STEPS, MOST_DRAWN_STEPS = 60, 1200
TESTED_STEPS_DRAWN = 180
OUTLIER, SHIFT = "outliers set aside", "level shifts followed"
LEVEL = 0.02  # errors that differ by less than this share are called equal
MEMBERS = {
    "damped": "damped-trend smoothing",
    "theta": "the Theta method",
    "shared": "smoothing with a learned correction",
    "dedicated": "models of this series alone",
}


def forecast_report(
    model: Forecaster,
    series: Series,
    coverage: float = 0.9,
    horizon: int | None = None,
    backtest: Backtest | None = None,
) -> Report:
    """The next `horizon` steps of `series`, by default all that the model forecasts."""
    horizon = horizon or model.horizon
    histories = series.histories(filled=model.predictor.blend is None)
    # The inputs beyond a shorter horizon change no step within it.
    future = np.pad(series.future, ((0, 0), (0, model.horizon - series.future.shape[1]), (0, 0)), "edge")
    answers = model.outlook(histories, coverage, future if series.known else None)
    outlook = Outlook(*(each[:, :horizon, 0].cpu() for each in answers))
    outliers, shifts = (each[:, 0].cpu().numpy() for each in model.accidents(histories))
    accidents = pd.concat([_listed(series, OUTLIER, outliers), _listed(series, SHIFT, shifts)])
    repairs = pd.concat([series.repairs, accidents])

    columns = {"time": series.labels(series.times(series.following(horizon)))}
    columns |= {name: values.flatten() for name, values in outlook._asdict().items()}
    table = series.beside_ids(np.repeat(np.arange(len(series)), horizon), columns)
    level = f"{coverage * 100:g}%"
    report = Report(f"Forecast of {len(series):,} series" if len(series) > 1 else f"Forecast of {series.name}")
    report.findings += [*series.describe(), *series.describe_repairs(accidents)]
    report.findings += _doubts(series, outliers)
    report.findings += _method(model, series)
    listing = table.to_string(index=False, max_rows=LISTED_STEPS, float_format="{:.6g}".format)
    report.findings += [f"Forecast, with a {level} interval:", listing]

    report.figures["forecast.png"] = plots.outlooks(_drawn(model, series, outlook, outliers), coverage)
    report.tables["forecast.csv"] = table
    repair_columns = {"time": series.labels(repairs["time"]), "repair": repairs["repair"]}
    report.tables["repairs.csv"] = series.beside_ids(repairs["series"].to_numpy(), repair_columns)
    which = f" These {DRAWN_SERIES} series were the largest of late." if len(series) > DRAWN_SERIES else ""
    report.captions = {
        "forecast.png": f"The latest values, and what is likely to follow them.{which}",
        "forecast.csv": f"Each value should lie between lower and upper with a chance of {level}.",
        "repairs.csv": "The times at which the data was not taken as it came. The input file is unchanged.",
    }
    report.metrics = {
        "column": series.name,
        "series": len(series),
        "steps": len(series.values),
        "step": series.calendar.step,
        "repairs": {"rows out of order": series.out_of_order} | repairs["repair"].value_counts().to_dict(),
        "periods": model.cycles,
        "known_inputs": series.known,
        "members": model.members,
        "maps": [design._asdict() for design in model.designs],
    }
    if backtest is not None:
        _add_backtest(report, backtest, model, series, coverage)
    return report


def _listed(series: Series, what: str, is_marked: np.ndarray) -> pd.DataFrame:
    times = series.times(series.steps[is_marked])
    return pd.DataFrame({"series": series.numbers[is_marked], "time": times, "repair": what})


def _doubts(series: Series, outliers: np.ndarray) -> Iterator[str]:
    if n_doubtful := outliers[series.lengths.cumsum() - 1].sum():
        whose = f" of {n_doubtful:,} series" if len(series) > 1 else ""
        yield f"The last value{whose} is an outlier or the start of a new level, so the interval allows for both."


def _method(model: Forecaster, series: Series) -> Iterator[str]:
    cycles = []
    for period in model.cycles:
        name = series.calendar.cycles.get(period)
        words = f"{name} ({period:g} steps)" if name else f"{period:g} steps"
        is_short = model.predictor.blend is not None and series.lengths.max() < steps_needed(period)
        cycles.append(f"{words}, though the data is too short to show its shape" if is_short else words)
    yield f"Cycles: {' and '.join(cycles)}." if cycles else "No cycle was found."
    if series.known:
        yield f"Inputs whose future is known: {', '.join(series.known)}."
    shares = sorted(model.members.items(), key=lambda member: -member[1])
    mix = ", ".join(f"{share:.0%} {MEMBERS[name]}" for name, share in shares)
    n_maps = len(model.designs)
    yield f"Models: {mix}. They use {n_maps or 'no'} {'map' if n_maps == 1 else 'maps'}."


def _drawn(model: Forecaster, series: Series, outlook: Outlook, outliers: np.ndarray) -> Iterator[plots.Course]:
    horizon, values = outlook.forecast.shape[1], series.values.iloc[:, 0]
    n_steps = max(4 * horizon, min(round(2 * max(model.cycles, default=0)), MOST_DRAWN_STEPS), FEWEST_DRAWN_STEPS)
    if len(model.cycles) > len(nested(model.cycles)):  # two years of days would crush a short forecast
        n_steps = max(4 * horizon, FEWEST_DRAWN_STEPS)
    is_recent = series.steps > series.steps.max() - horizon  # a discontinued product is of less interest
    largest = values.abs().where(is_recent, 0).groupby(series.numbers).sum().nlargest(DRAWN_SERIES).index
    for number in sorted(largest):
        end = series.lengths[: number + 1].sum()
        rows = slice(end - min(n_steps, series.lengths[number]), end)
        times = series.times(np.r_[series.steps[rows], series.following(horizon)[number]])
        answers = (each[number].numpy() for each in outlook)
        yield plots.Course(series.title(number), _local(times), values[rows].to_numpy(), outliers[rows], *answers)  # type: ignore[call-arg]


def _local(times: pd.Index) -> np.ndarray:
    return np.asarray(times.tz_localize(None) if isinstance(times, pd.DatetimeIndex) else times)


def _add_backtest(report: Report, result: Backtest, model: Forecaster, series: Series, coverage: float) -> None:
    report.metrics["backtest"] = result.scores()
    truth = result.truth[..., 0]
    errors = {name: (getattr(result, name)[..., 0] - truth).abs() for name in METHODS}
    by_step = {name: each.nanmean(0).numpy() for name, each in errors.items()}
    columns = {f"{name}_mae": each for name, each in by_step.items()}
    report.tables["backtest.csv"] = pd.DataFrame({"steps_ahead": range(1, model.horizon + 1)} | columns)
    steps = series.starts[result.runs.numpy()] + result.origins.numpy()
    if not model.cycles:
        del by_step["seasonal_naive"]
    if np.array_equal(by_step["autoregression"], by_step["forecast"], equal_nan=True):
        del by_step["autoregression"]
    course = _tested_course(result, series, steps) if len(series) == 1 else None
    report.figures["backtest.png"] = plots.backtest(by_step, course, coverage)
    report.captions |= {
        "backtest.png": "Forecasts of the latest part of the data, by a model that had not seen it.",
        "backtest.csv": "The mean absolute error by the steps ahead. The autoregression is the model without its maps.",
    }

    report.findings += _verdicts(result, errors, model, series, coverage)


def _verdicts(
    result: Backtest, errors: dict[str, Tensor], model: Forecaster, series: Series, coverage: float
) -> Iterator[str]:
    """What was tested, and how the forecast did beside the naive ones."""
    scores = result.scores()
    n_tested = series.lengths[result.runs[0]] - int(result.origins[0])
    last = "the last step" if n_tested == 1 else f"the last {n_tested:,} steps"
    yield f"Backtest: {scores['forecasts']:,} forecasts within {last}, by a model that was fitted on the steps before."
    period = max(nested(model.cycles), default=0)
    rivals = {"seasonal_naive": f"the seasonal naive forecast, which repeats the last {period} steps"} if period else {}
    if not period or scores["naive"]["mae"] < scores["seasonal_naive"]["mae"]:
        rivals["naive"] = "the naive forecast, which repeats the last value"
    for name, rival in rivals.items():
        ours, theirs = scores["forecast"]["mae"], scores[name]["mae"]
        finding = f"  It {_outcome(ours, theirs)} {rival}: a mean absolute error of {ours:.4g} against {theirs:.4g}."
        if len(series) > 1:
            wins = (errors["forecast"].nanmean(1) < errors[name].nanmean(1)).double().mean()
            finding += f" It was closer in {wins:.0%} of the forecasts."
        yield finding
    yield f"  The {coverage * 100:g}% intervals held {scores['coverage']:.1%} of the values."
    n_learned = series.lengths.max() - n_tested
    if any(n_learned < steps_needed(period) <= series.lengths.max() for period in model.cycles):
        yield "  Its model had too few steps to learn a cycle that the forecast above does use."


def _outcome(our_error: float, their_error: float) -> str:
    if abs(our_error - their_error) <= LEVEL * their_error:
        return "drew with"
    return "beat" if our_error < their_error else "lost to"


def _tested_course(result: Backtest, series: Series, steps: np.ndarray) -> plots.Tested:
    """Forecasts a horizon apart, end to end."""
    horizon = result.truth.shape[1]
    _, firsts = np.unique((steps - steps[0]) // horizon, return_index=True)
    firsts = firsts[-max(TESTED_STEPS_DRAWN // horizon, 3) :]
    covered = (steps[firsts, None] + np.arange(horizon)).ravel()
    parts = torch.stack([result.truth, result.forecast, result.lower, result.upper])[:, firsts, :, 0].flatten(1)
    is_new = np.r_[True, covered[1:] > np.maximum.accumulate(covered)[:-1]]  # forecasts may overlap after a gap
    is_shown = is_new & (covered <= series.steps[-1])
    return plots.Tested(series.name, _local(series.times(covered[is_shown])), *parts.numpy()[:, is_shown])
