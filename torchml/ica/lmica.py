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
from torchml.ica.rotation import RotationLayer, Turn, rotate
from torchml.ica.signals import Signals
from torchml.ica.whitening import Whitening
from torchml.kernels import tanh
from torchml.learned import empty
from torchml.learner import State, Steps, View
from torchml.rows import moved

FEW_SIGNALS = 64  # up to here, going through all pairs is faster than choosing them
MDS_SAMPLES = 768
MOST_LAYERS = 1000  # when no number is given
SETTLED = 1e-3  # radians
NEWTON_STEPS = 20  # at most, for a pair of the paper's recipe
RETRY_EVERY = 50  # layers
FEWEST_SWEEPS = 4  # through all pairs: even easy mixtures take so many before none moves any more
WORTH_COMPILING = 6e9  # values times layers for each core: compiling takes 10 to 15 s, and saves 3 to 6 ns on each
CORES_IN_A_GPU = 100  # by the speed of their memories
MEASURE_EVERY = 5  # layers between reports of the contrast, which costs a pass, and one more for each MEASURE_VALUES
MEASURE_VALUES = 2**23
WIDEST_SHOWN = 256  # features: beyond it the traces would cost more than a layer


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
        robust: Whether to leave flat stretches and wild rows out of the fit. See `left_out`.
    """

    def __init__(
        self,
        n_layers: int | None = None,
        n_components: int | None = None,
        contrast: str = "logcosh",
        pairs: str = "auto",
        direction: str = "power",
        activity: str = "root",
        robust: bool = True,
    ) -> None:
        super().__init__()
        self.whitening = Whitening(n_components, "auto")
        self.n_layers = count("n_layers", n_layers, at_least=0)
        self.n_components = self.whitening.n_components
        self.contrast = one_of("contrast", contrast, ("logcosh", "kurtosis", "paper"))
        self.pairs = one_of("pairs", pairs, ("auto", "mds", "all", "random"))
        self.direction = one_of("direction", direction, ("power", "past"))
        self.activity = one_of("activity", activity, pairing.ACTIVITIES)
        self.robust = robust
        self.layers: Any = nn.ModuleList()
        self.order = empty(torch.long)  # of the last layer's signals, as components
        self.signs = empty()

    @property
    def n_features(self) -> int:
        return self.whitening.n_features

    @property
    def unmixing(self) -> Tensor:
        """The whitening and all the layers as one matrix, `(components, features)`. It is computed on each call."""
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
        folded.keep(unmixing=self.unmixing, has_converged=self.has_converged)
        folded.keep(spans=self.spans, column_names=self.column_names)
        return folded

    def cut(self, n_layers: int) -> "LMICA":
        """A copy with the first `n_layers` only. Its components keep their places and signs."""
        if count("n_layers", n_layers, at_least=0) > len(self.layers):
            raise InputError(f"the model has {len(self.layers)} layers, not {n_layers}")
        shorter = deepcopy(self)
        shorter.n_layers = n_layers
        shorter.layers = shorter.layers[:n_layers]
        shorter.keep(has_converged=False)
        return shorter

    def steps(self, data: Data, state: State) -> Steps:
        data = self.usable_rows(data, state)
        if not self.fitted:
            self.whitening.fit_to(data)
            self.keep(order=torch.arange(self.whitening.rank), signs=torch.ones(self.whitening.rank))
        if "last" not in state:
            state.update(last=self._final_depth(), still=0, gains={})
        signals = self._signals(data, state["last"])
        sweep = pairing.sweep_length(signals.n_signals)
        measure_every = MEASURE_EVERY + len(data) * signals.n_signals // MEASURE_VALUES
        for number in range(len(self.layers), state["last"]):
            if self.n_layers is None and state["still"] >= sweep:
                break
            with_contrast = number % measure_every == 0 or number + 1 == state["last"]
            yield self._add_layer(signals, state, with_contrast)

        mixing = rotate(self.whitening.colouring, self.layers)
        order, signs = arrange(mixing.double(), signals.mean(lambda y: y.pow(3).sum(-1)))
        self.keep(order=order, signs=signs, has_converged=state["still"] >= sweep)
        if self.n_layers is None and not self.converged and signals.n_signals <= FEW_SIGNALS:
            warnings.warn("LMICA did not converge: ask for fewer components if some are Gaussian", stacklevel=1)

    def cut_short(self, state: State) -> bool:
        state["last"] = len(self.layers)
        return True

    def _final_depth(self) -> int:
        wanted = MOST_LAYERS if self.n_layers is None else self.n_layers
        if wanted > len(self.layers):
            return wanted
        return len(self.layers) + wanted

    def _signals(self, data: Data, final_depth: int) -> Signals:
        """The white data in float32, which is plenty for an angle, behind the layers so far."""
        signals = Signals(data.map(self.whitening).cast(torch.float32))
        if self._repays_compiling(signals, n_new=final_depth - len(self.layers)):
            signals.compile()
        for layer in self.layers:
            for turn in layer.turns(signals.n_signals):
                signals.turn(turn)
        return signals

    def _repays_compiling(self, signals: Signals, n_new: int) -> bool:
        if self.contrast == "kurtosis":  # its few products are about as fast without
            return False
        if self.n_layers is None:
            n_new = min(n_new, FEWEST_SWEEPS * pairing.sweep_length(signals.n_signals))
        data = signals.data
        n_cores = torch.get_num_threads() if data.device.type == "cpu" else CORES_IN_A_GPU
        return len(data.share) * signals.n_signals * n_new > WORTH_COMPILING * n_cores

    def _add_layer(self, signals: Signals, state: State, with_contrast: bool) -> dict[str, float]:
        """All of a layer's numbers, and its pairs, are read from the device at once."""
        method = self._method(signals.n_signals, state["gains"])
        pairs = self._choose_pairs(method, signals)
        parts = [self._turn(signals, disjoint) for disjoint in pairs.split(max(signals.n_signals // 2, 1))]
        angles, gains = (torch.cat(part) for part in zip(*parts, strict=True))
        numbers = {"gain": gains.sum() / signals.n_signals, "unsettled_pairs": (angles.abs() >= SETTLED).sum()}
        if with_contrast:
            numbers["contrast"] = signals.mean(lambda y: log_cosh_sum(y.clone(), tanh(y))).mean()
        read = torch.cat([torch.stack([*numbers.values()]), pairs.flatten()]).cpu()
        report = dict(zip(numbers, read[: len(numbers)].tolist(), strict=True))

        layer = RotationLayer(read[len(numbers) :].view(-1, 2), angles)  # it checks its pairs on the CPU
        layer.register_buffer("pairs", pairs.clone())
        self.layers.append(layer)
        state["gains"][method] = report["gain"]
        state["still"] = 0 if report["unsettled_pairs"] else state["still"] + 1
        return report

    def _method(self, n_signals: int, gains: dict[str, float]) -> str:
        if self.pairs != "auto":
            return self.pairs
        if n_signals <= FEW_SIGNALS:
            return "all"
        # MDS pairs sub-Gaussian signals with those they are independent of, so try the other way now and then.
        better, worse = sorted(("mds", "all"), key=lambda name: gains.get(name, torch.inf), reverse=True)
        return worse if (len(self.layers) + 1) % RETRY_EVERY == 0 else better

    def _choose_pairs(self, method: str, signals: Signals) -> Tensor:
        """Disjoint pairs, and for an odd number of signals perhaps one more."""
        data = signals.data
        generator = data.generator(len(self.layers))
        if method == "all":
            return moved(pairing.round_robin(signals.n_signals, len(self.layers)), data.device)
        if method == "random":
            return moved(pairing.neighbours(torch.randperm(signals.n_signals, generator=generator)), data.device)
        direction = pairing.past if self.direction == "past" else pairing.power_iteration
        activity = pairing.ACTIVITIES[self.activity](signals.sample(MDS_SAMPLES, generator))
        order = pairing.recursive_mds(activity, direction, generator)
        return pairing.neighbours(data.processes.from_first(order))

    def _turn(self, signals: Signals, pairs: Tensor) -> tuple[Tensor, Tensor]:
        """Find the angles of disjoint pairs, and turn the signals by them."""

        def apply(angles: Tensor) -> Tensor:
            angles = angles.to(self.signs)
            signals.turn(Turn.of(pairs, angles, signals.n_signals))
            return angles

        first_guess = newton if self.contrast == "logcosh" else max_kurt
        angles, gains = first_guess(signals, pairs)
        angles = apply(angles)
        if self.contrast != "paper":
            return angles, gains
        for _ in range(NEWTON_STEPS):
            step, _ = newton(signals, pairs)
            angles = angles + apply(step)
            if (step.abs() < SETTLED).all():
                break
        return angles, gains

    def views(self, data: Data) -> dict[str, View]:
        return super().views(data) if self.n_features <= WIDEST_SHOWN else {}

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        layers: list[RotationLayer] = []
        while (name := f"{prefix}layers.{len(layers)}.") + "pairs" in state_dict:
            layers.append(RotationLayer(state_dict[name + "pairs"], state_dict[name + "angles"].detach()))
        if [len(layer.pairs) for layer in layers] != [len(layer.pairs) for layer in self.layers]:
            self.layers = nn.ModuleList(layers).to(self.signs.device)
        super()._load_from_state_dict(state_dict, prefix, *args)
