"""Linear multilayer ICA (Matsuda and Yamaguchi 2008)."""

import warnings
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from torchml.checks import count, one_of
from torchml.data import Data
from torchml.errors import InputError
from torchml.ica import pairing
from torchml.ica.angles import max_kurt, newton
from torchml.ica.base import ICA, LinearICA, arrange
from torchml.ica.contrasts import log_cosh_sum
from torchml.ica.rotation import RotationLayer, Turn, rotate, rounds
from torchml.ica.signals import Signals
from torchml.ica.whitening import Whitening
from torchml.kernels import tanh
from torchml.learned import empty
from torchml.learner import State, Steps, View

FEW_SIGNALS = 64  # up to here, going through all pairs is faster than choosing them
MDS_SAMPLES = 768
MOST_LAYERS = 1000  # when no number is given
SETTLED = 1e-3  # radians
WORTH_COMPILING = 2e10  # values times layers


class LMICA(ICA):
    """Whitening, then layers that each rotate pairs of dependent signals. A layer costs signals x rows, not its square.

    Args:
        n_layers: By default, until no pair moves any more, and at most 1,000. A warm start grows the model to
            this many or, if it has them already, by this many.
        n_components: By default, the rank of the data.
        contrast: "logcosh" takes one Newton step for each pair. "kurtosis" is MaxKurt's closed form. "paper" is
            log cosh too, from MaxKurt's angle by Newton's method to convergence.
        pairs: "mds" chooses them by recursive MDS, "all" goes through all pairs in turn, "random" draws them.
            "auto" is "all" for few signals, and otherwise whichever of "mds" and "all" last gained more.
        direction: How MDS finds a section's principal direction: "power" iteration, or the paper's "past".
        activity: What MDS compares: the "root" of each signal's magnitude, or the paper's "square".
    """

    def __init__(
        self,
        n_layers: int | None = None,
        n_components: int | None = None,
        contrast: str = "logcosh",
        pairs: str = "auto",
        direction: str = "power",
        activity: str = "root",
    ) -> None:
        super().__init__()
        self.whitening = Whitening(n_components, "auto")
        self.n_layers, self.n_components = count("n_layers", n_layers, at_least=0), self.whitening.n_components
        self.contrast = one_of("contrast", contrast, ("logcosh", "kurtosis", "paper"))
        self.pairs = one_of("pairs", pairs, ("auto", "mds", "all", "random"))
        self.direction = one_of("direction", direction, ("power", "past"))
        self.activity = one_of("activity", activity, pairing.ACTIVITIES)
        self.layers: Any = nn.ModuleList()
        self.order = empty(torch.long)  # of the last layer's signals, as components
        self.signs = empty()

    @property
    def n_features(self) -> int:
        return self.whitening.n_features

    @property
    def unmixing(self) -> Tensor:
        self.check()
        return self._separate(self.whitening.matrix.T).T

    def forward(self, x: Tensor) -> Tensor:
        self.check(x)
        if x.numel() > self.n_features**2:  # the matrix has fewer rows to turn than the data
            return super().forward(x)
        return self._separate(self.whitening(x))

    def _separate(self, white: Tensor) -> Tensor:
        return rotate(white, self.layers)[..., self.order] * self.signs

    def filters(self, components: slice) -> Tensor:
        """`unmixing[components]`, at a cost that follows their number."""
        chosen = nn.functional.one_hot(self.order[components], len(self.order)) * self.signs[components, None]
        return rotate(chosen, self.layers, backward=True) @ self.whitening.matrix

    @torch.no_grad()
    def fold(self) -> LinearICA:
        """The same map as one matrix, which is much faster to apply."""
        folded = LinearICA().to(self.signs)
        folded.whitening.load_state_dict(self.whitening.state_dict())
        folded.keep(unmixing=self.unmixing, has_converged=self.has_converged, column_names=self.column_names)
        return folded

    def cut(self, n_layers: int) -> "LMICA":
        """A copy with the first `n_layers` only. Its components keep their places and signs."""
        if count("n_layers", n_layers, at_least=0) > len(self.layers):
            raise InputError(f"the model has {len(self.layers)} layers, not {n_layers}")
        shorter = deepcopy(self)
        shorter.n_layers, shorter.layers = n_layers, shorter.layers[:n_layers]
        shorter.keep(has_converged=False)
        return shorter

    def steps(self, data: Data, state: State) -> Steps:
        if not self.fitted:
            self.whitening.fit_to(data)
            self.keep(order=torch.arange(self.whitening.rank), signs=torch.ones(self.whitening.rank))
        if not state:
            wanted = MOST_LAYERS if self.n_layers is None else self.n_layers
            state.update(last=wanted + len(self.layers) * (wanted <= len(self.layers)), still=0, gains={})
        signals = Signals(data.map(self.whitening))
        n_signals, sweep = signals.n_signals, pairing.sweep_length(signals.n_signals)
        if len(data.share) * n_signals * min(state["last"], 10 * sweep) > WORTH_COMPILING:
            signals.compile()
        for layer in self.layers:
            for turn in layer.turns(n_signals):
                signals.turn(turn)
        measure_every = 5 + len(data) * n_signals // 2**23
        while (number := len(self.layers)) < state["last"] and (self.n_layers or state["still"] < sweep):
            method, pairs = self._choose_pairs(signals, data.generator(number), state["gains"])
            parts = [self._turn(signals, pairs[start:stop]) for start, stop in rounds(pairs)]
            angles, gains = (torch.cat(part) for part in zip(*parts, strict=True))
            self.layers.append(RotationLayer(pairs, angles))
            state["gains"][method] = gains.sum().item() / n_signals
            state["still"] = state["still"] + 1 if (angles.abs() < SETTLED).all() else 0
            report = {"gain": state["gains"][method]}
            if number % measure_every == 0 or number + 1 == state["last"]:
                report["contrast"] = signals.mean(lambda y: log_cosh_sum(y.clone(), tanh(y))).mean().item()
            yield report
        mixing = rotate(self.whitening.colouring, self.layers)
        order, signs = arrange(mixing.double(), signals.mean(lambda y: y.pow(3).sum(-1)))
        self.keep(order=order, signs=signs, has_converged=state["still"] >= sweep)
        if self.n_layers is None and not self.converged and n_signals <= FEW_SIGNALS:
            warnings.warn("LMICA did not converge: ask for fewer components if some are Gaussian", stacklevel=1)

    def _choose_pairs(
        self, signals: Signals, generator: torch.Generator, gains: dict[str, float]
    ) -> tuple[str, Tensor]:
        n_signals, number, method = signals.n_signals, len(self.layers), self.pairs
        if method == "auto":
            # MDS pairs sub-Gaussian signals with those they are independent of, so try the other way now and then.
            ranked = sorted(("mds", "all"), key=lambda name: gains.get(name, torch.inf), reverse=True)
            method = "all" if n_signals <= FEW_SIGNALS else ranked[number % 50 == 49]
        if method == "all":
            return method, pairing.round_robin(n_signals, number).to(signals.data.device)
        if method == "random":
            return method, pairing.neighbours(torch.randperm(n_signals, generator=generator)).to(signals.data.device)
        direction = pairing.past if self.direction == "past" else pairing.power_iteration
        activity = pairing.ACTIVITIES[self.activity](signals.sample(MDS_SAMPLES, generator))
        order = pairing.recursive_mds(activity, direction, generator)
        order = signals.data.processes.from_first(order)
        return method, pairing.neighbours(order)

    def _turn(self, signals: Signals, pairs: Tensor) -> tuple[Tensor, Tensor]:
        """Find the angles of disjoint pairs, and turn the signals by them."""

        def apply(angles: Tensor) -> Tensor:
            signals.turn(Turn.of(pairs, angles.to(self.signs), signals.n_signals))
            return angles.to(self.signs)

        angles, gains = (newton if self.contrast == "logcosh" else max_kurt)(signals, pairs)
        angles = apply(angles)
        for _ in range(20 if self.contrast == "paper" else 0):
            step = apply(newton(signals, pairs)[0])
            angles = angles + step
            if (step.abs() < SETTLED).all():
                break
        return angles, gains

    def views(self, data: Data) -> dict[str, View]:
        return super().views(data) if self.n_features <= 256 else {}

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        layers: list[RotationLayer] = []
        while (name := f"{prefix}layers.{len(layers)}.") + "pairs" in state_dict:
            layers.append(RotationLayer(state_dict[name + "pairs"], state_dict[name + "angles"].detach()))
        if [len(layer.pairs) for layer in layers] != [len(layer.pairs) for layer in self.layers]:
            self.layers = nn.ModuleList(layers).to(self.signs.device)
        super()._load_from_state_dict(state_dict, prefix, *args)
