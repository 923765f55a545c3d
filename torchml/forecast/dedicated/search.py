"""Choosing the maps by validation in time order: many small ones first, then the best of them larger."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from torchml.errors import InputError
from torchml.forecast.dedicated.designs import Choices, Designs
from torchml.forecast.dedicated.ensemble import Ensemble, departure
from torchml.forecast.dedicated.linear import Autoregression, fit_autoregression
from torchml.forecast.dedicated.local import Design, LocalModels, train_maps
from torchml.forecast.dedicated.windows import Rows, Windows, choose_shares
from torchml.learner import Steps
from torchml.limits import require_memory

PENALTIES = (1e-7, 1e-5, 1e-3, 0.01, 0.1, 1, 10, 100)
CYCLE_PENALTIES = (0.01, 0.1, 1, 10)
SMALLEST_PENALTY = 1e-12
PROMOTED = (5, 3)  # how many designs go on to the next size, and to those after it
WORTHWHILE = 0.97  # of the error before, for a still larger size to be tried
LUCK = 1.5  # standard errors by which the best of many trials wins when none is any good
CLEAR_GAIN = 0.7  # in the logarithm of the loss: halving it is no luck
FEWEST_SPELLS, MOST_SPELLS = 3, 12  # of the held-out steps, over which a gain must hold
FIRST_SIZE = 16  # units, at which all designs are tried
BOUND = 1.5  # times the global model's largest error, beyond which no map may move its forecast
UNBOUNDED = 1e30
EXACT = 1e-16  # a loss that leaves nothing to learn
SAMPLE = 4000  # origins


class Trial(NamedTuple):
    models: LocalModels
    penalty: float
    errors: Tensor  # (held-out origins, reach, series)
    loss: float  # the mean squared error over the global model's


class Search:
    """Finds an `Ensemble` that forecasts `reach` steps at once."""

    def __init__(self, windows: Windows, periods: Sequence[int], reach: int, choices: Choices) -> None:
        self.windows, self.reach, self.choices = windows, reach, choices
        n_steps, n_series = windows.values.shape
        rows = windows.rows(1, reach, n_steps).counts[0]
        self.designs = Designs(choices, periods, rows, n_series, windows.longest, reach)
        self.trials: list[Trial] = []
        self._residuals: dict[tuple[int, int], tuple[Rows, Tensor]] = {}
        if choices.linear:
            self.linear = fit_autoregression(windows, periods, reach)
        else:
            zeros = windows.values.new_zeros(len(windows.cuts), reach, n_series)
            self.linear = Autoregression(zeros.mT[:, :, None], zeros)
        folds = enumerate(windows.folds)
        self.baseline = torch.cat([self._linear_at(windows.held_out[fold], number) for number, fold in folds])
        self.linear_errors = windows.errors(self.baseline)
        self.linear_loss = self.linear_errors.square().mean((0, 1)) + 1e-20
        origins = windows.rows(self.linear.span, reach, SAMPLE).origins
        misses = torch.cat([self.linear_errors, windows.future(origins, reach) - self._linear_at(origins, -1)])
        self.bound = BOUND * misses.abs().amax(0) if choices.linear else torch.full_like(misses[0], UNBOUNDED)

    def steps(self) -> Steps:
        """Try designs in rounds. The maps of a round are trained together."""
        if self.choices.linear and (self.linear_loss.max() < EXACT or not self.choices.n_maps):
            return
        designs, sizes = self.designs, self.designs.sizes
        size = max((n for n in sizes if n <= FIRST_SIZE), default=sizes[0])
        yield from self._try(designs.first(size))
        yield from self._try(other for trial in self.best(4) for other in designs.with_memory(trial.models.design))
        yield from self._try(t.models.design._replace(units=n) for t in self.best(3) for n in sizes if n < size)
        parents = [trial for trial in self.best() if trial.models.design.units == size]
        for design in designs.of_cycles():
            yield from self._try([design])

        before = min([1.0, *(trial.loss for trial in self.trials if trial.models.design.inputs)])
        for number, larger in enumerate(n for n in sizes if n > size):
            if not parents or (parents[0].loss > WORTHWHILE * before and not self.choices.units):
                break
            before, n_tried = parents[0].loss, len(self.trials)
            penalties = {trial.models.design._replace(units=larger): trial.penalty for trial in parents}
            yield from self._try(list(filter(designs.affordable, penalties))[: PROMOTED[min(number, 1)]], penalties)
            parents = sorted(self.trials[n_tried:], key=lambda trial: trial.loss)
        if not self.trials and (self.choices.windows or not self.choices.linear):
            raise InputError(
                f"no map fits: this series allows a window of {self.windows.longest - 1} at most, "
                "so give a smaller window, fewer units or more data"
            )

    def best(self, n: int | None = None) -> list[Trial]:
        return sorted(self.trials, key=lambda trial: trial.loss)[:n]

    def conclude(self, horizon: int) -> tuple[Ensemble, Tensor]:
        """The best mean of the trials, fitted on all rows, and its held-out errors over `horizon` steps."""
        candidates = [trial.errors for trial in self.trials]
        if self.choices.linear:
            candidates.append(self.linear_errors)
        pool = torch.stack(candidates)
        shares = self._shares(pool.movedim(3, 0)).T
        if horizon == self.reach:
            return self._fit(shares, [-1])[0], torch.einsum("mnhd,md->nhd", pool, shares)
        *earlier, final = self._fit(shares, range(len(self.windows.cuts)))
        forecasts = [
            ensemble(self.windows.history(origins, final.span), horizon)
            for ensemble, fold in zip(earlier, self.windows.folds, strict=True)
            for origins in self.windows.held_out[fold].split(512)
        ]
        return final, self.windows.errors(torch.cat(forecasts))

    def _shares(self, errors: Tensor) -> Tensor:
        """(series, candidates). The global model, which is last, keeps what the maps have not clearly earned."""
        shares = choose_shares(errors.flatten(2), max(self.choices.n_maps, 1))
        if not self.choices.linear:
            return shares
        mixed = torch.einsum("dm,dmnh->dnh", shares, errors)
        squares = torch.stack([errors[:, -1], mixed]).square().sum(3)
        n_spells = min(max(squares.shape[2] // (2 * self.reach), FEWEST_SPELLS), MOST_SPELLS)
        losses = torch.stack([spell.sum(2) for spell in squares.tensor_split(n_spells, dim=2)], 2)
        without_maps, with_maps = (losses + 1e-300).log()
        gains = without_maps - with_maps
        evidence = (gains.mean(1) / gains.std(1) * n_spells**0.5).nan_to_num(0).clamp(min=0)
        earned = (1 - (LUCK / evidence) ** 2).clamp(min=0).where(gains.mean(1) < CLEAR_GAIN, 1)
        shares = shares * earned[:, None]
        shares[:, -1] += 1 - shares.sum(1)
        return shares

    def _fit(self, shares: Tensor, folds: Sequence[int]) -> list[Ensemble]:
        shares = shares[: len(self.trials)]
        chosen = [trial for trial, is_used in zip(self.trials, shares.any(1).tolist(), strict=True) if is_used]
        solutions = [self._solve(trial.models, [trial.penalty], folds)[:, 0] for trial in chosen]
        ensembles = [Ensemble([trial.models.design for trial in chosen]).to(self.bound) for _ in folds]
        for number, (ensemble, fold) in enumerate(zip(ensembles, folds, strict=True)):
            for member, trial, solution in zip(ensemble.maps, chosen, solutions, strict=True):
                member.load_state_dict(trial.models.state_dict() | {"coefficients": solution[number]})
            weights, bias = self.linear.weights[fold], self.linear.bias[fold]
            ensemble.keep(weights=weights, bias=bias, bound=self.bound, shares=shares[shares.any(1)])
        return ensembles

    def _try(self, designs: Iterable[Design], near: dict[Design, float] | None = None) -> Steps:
        tried = {trial.models.design for trial in self.trials}
        new = [design for design in dict.fromkeys(designs) if design not in tried and self.designs.affordable(design)]
        maps = [LocalModels.of(design).to(self.bound).lay_out(self.windows) for design in new]
        for models in maps:
            what = f"a map of {models.design.units:,} units with a window of {models.design.window:,}"
            require_memory(models.bytes_to_fit(len(PENALTIES), self.reach), what, "give fewer units")
        for units in dict.fromkeys(design.units for design in new):
            train_maps(self.windows, [each for each in maps if each.design.units == units], len(self.trials))
        for models in maps:
            penalties: Sequence[float] = CYCLE_PENALTIES if models.design.inputs else PENALTIES
            if near:
                penalties = tuple(near[models.design] * factor for factor in (0.01, 0.1, 1, 10))
            self.trials.append(self._validate(models, self.choices.penalties or penalties))
            yield {"error": self.trials[-1].loss, "best_error": self.best()[0].loss}

    def _validate(self, models: LocalModels, penalties: Sequence[float]) -> Trial:
        answers = models.held_out(self.windows, self._solve(models, penalties, range(len(self.windows.folds))))
        errors = self.windows.errors(self.baseline + departure(answers, self.baseline, self.bound, models.design))
        losses = (errors.square().mean((1, 2)) / self.linear_loss + 1e-300).log().mean(1).exp()
        best = int(losses.argmin())
        return Trial(models, penalties[best], errors[best].clone(), float(losses[best]))

    def _solve(self, models: LocalModels, penalties: Sequence[float], folds: Sequence[int]) -> Tensor:
        if models.design.corrects:
            rows, targets = self._linear_residuals(max(models.span, self.linear.span), models.most_rows)
            targets = targets[list(folds)]
        else:
            rows = self.windows.rows(models.span, self.reach, models.most_rows)
            targets = self.windows.future(rows.origins, self.reach)[None]
        rows = rows._replace(counts=[rows.counts[fold] for fold in folds])
        floored = self.bound.new_tensor(penalties).clamp(min=SMALLEST_PENALTY)
        return models.solve(self.windows, rows, targets.flatten(2), floored)

    def _linear_residuals(self, span: int, limit: int) -> tuple[Rows, Tensor]:
        if (span, limit) not in self._residuals:
            rows = self.windows.rows(span, self.reach, limit)
            forecasts = torch.stack([self._linear_at(rows.origins, fold) for fold in range(len(rows.counts))])
            self._residuals = {(span, limit): (rows, self.windows.future(rows.origins, self.reach) - forecasts)}
        return self._residuals[span, limit]

    def _linear_at(self, origins: Tensor, fold: int) -> Tensor:
        blocks = origins.split(max(2**20 // self.linear.weights[0, :, :, 0].numel(), 1))
        return torch.cat([self.linear(self.windows.history(block, self.linear.span), fold) for block in blocks])
