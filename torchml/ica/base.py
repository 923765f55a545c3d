"""What every ICA model offers."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torchml import checks
from torchml.data import Data
from torchml.errors import InputError
from torchml.ica import format1
from torchml.ica.contrasts import log_cosh
from torchml.ica.screening import kept_rows, screen
from torchml.ica.spans import REASONS, Span, outside
from torchml.ica.whitening import Whitening
from torchml.kernels import centred_product, product
from torchml.learned import empty, frozen
from torchml.learner import Figure, Learner, State, View

HELD_VALUES = 2**24  # data up to this size is converted or filtered once, and not again for each look at it
SHOWN_ROWS = 1000
SHOWN_SOURCES = 16


class ICA(Learner):
    """Sources `s = unmixing (x - mean)`: of unit variance, with positive skew, ordered by variance explained.

    All of that holds on the rows that the fit used. A row with a NaN gives a row of NaN.
    """

    takes_gaps = True
    takes_weights = True  # of 0 or 1
    robust = True
    whitening: Whitening
    unmixing: Any  # (components, features)

    def __init__(self) -> None:
        super().__init__()
        self.has_converged = empty(torch.bool)
        self.spans = empty(torch.long)  # `left_out`, as rows of a start, a stop and a position in REASONS

    @property
    def converged(self) -> bool:
        """Whether the last `fit` reached its tolerance."""
        return bool(self.has_converged.any())

    @property
    def left_out(self) -> list[Span]:
        """The stretches of rows that the last `fit` did not learn from, each with its reason."""
        return [Span(start, stop, REASONS[reason]) for start, stop, reason in self.spans.tolist()]

    def kept(self, n_rows: int) -> Tensor:
        """For the `n_rows` that `fit` was given, whether it learned from each."""
        return outside(self.left_out, n_rows)

    @property
    def mixing(self) -> Tensor:
        """(features, components): how each source shows in the input. It follows `unmixing` when that is tuned."""
        self.check()
        colouring = self.whitening.colouring.double()
        mixing = torch.linalg.solve(self.unmixing.double() @ colouring, colouring, left=False)
        return mixing.to(self.whitening.colouring.dtype)

    @property
    def explained(self) -> Tensor:
        """Each component's share of the input's variance."""
        power = self.mixing.double().square().sum(0)
        return (power / power.sum()).to(self.whitening.explained) * self.whitening.explained.sum()

    def forward(self, x: Tensor) -> Tensor:
        """The sources of `(..., features)`, as `(..., components)`."""
        self.check(x)
        return centred_product(x, self.whitening.mean, self.unmixing)

    def inverse(self, sources: Tensor) -> Tensor:
        """The signals that `(..., components)` of sources mix to, as `(..., features)`."""
        mixing = self.mixing
        if checks.tensor(sources).shape[-1:] != mixing.shape[1:]:
            shape = tuple(sources.shape)
            raise InputError(f"the model has {mixing.shape[1]} components, but the sources have shape {shape}")
        return product(sources.to(mixing.dtype), mixing) + self.whitening.mean

    def remove(self, x: Tensor, components: Sequence[int]) -> Tensor:
        """`x` without those components. What the model does not explain stays in, and a row with NaN stays as it is."""
        self.check(x)
        mixing = self.mixing
        chosen = sorted(set(components))
        for component in chosen:
            if not 0 <= component < mixing.shape[1]:
                raise InputError(f"there is no component {component}: they are 0 to {mixing.shape[1] - 1}")
        sources = centred_product(x, self.whitening.mean, self.unmixing[chosen])
        return x - sources.masked_fill(sources.isnan(), 0) @ mixing[:, chosen].T

    def usable_rows(self, data: Data, state: State) -> Data:
        """The rows to learn from. The others are found once in a fit, and kept as `left_out`."""
        if len(data) * data.n_features <= HELD_VALUES:
            data = data.hold()
        if not state.get("screened"):
            spans = screen(data, self.robust)
            self.keep(spans=torch.tensor([[start, stop, REASONS.index(reason)] for start, stop, reason in spans]))
            state["screened"] = True
            _warn_of_wild(spans)
        return kept_rows(data, self.left_out)

    def measures(self, data: Data) -> dict[str, float]:
        """E[log cosh y] of the sources at unit variance. Lower is sparser, and a Gaussian has 0.375."""
        scales = (self.unmixing @ self.whitening.colouring).norm(dim=1)  # a solver's are not yet 1
        sources = kept_rows(data, screen(data, self.robust)).map(self)
        (total,) = sources.reduce(lambda y: (log_cosh(y / scales).mean(1).sum(),))
        return {"contrast": total.item() / len(sources)}

    def views(self, data: Data) -> dict[str, View]:
        sources = self(data[:SHOWN_ROWS])[:, :SHOWN_SOURCES]
        kept = self.kept(len(sources)).to(sources.device)
        return {"sources": Figure("signals.traces", {"signals": sources.where(kept[:, None], 0)})}

    def migrate(self, tensors: dict[str, Tensor]) -> None:
        format1.migrate_tensors(tensors)

    def migrate_state(self, state: State) -> None:
        format1.migrate_state(state)


class LinearICA(ICA):
    """An ICA model that is one matrix. The dense solvers fit one, and `LMICA.fold()` gives one."""

    def __init__(self) -> None:
        super().__init__()
        self.whitening = Whitening()
        # `unmixing` includes this matrix. As a parameter it would get no gradient, which DDP refuses.
        del self.whitening.matrix
        self.whitening.register_buffer("matrix", empty())
        self.unmixing = frozen()

    @property
    def n_features(self) -> int:
        return self.unmixing.shape[-1]

    def consistent(self) -> bool:
        return self.unmixing.shape == self.whitening.matrix.shape


def arrange(mixing: Tensor, skew: Tensor) -> tuple[Tensor, Tensor]:
    """The order of the components by variance explained and, in that order, the signs for a positive skew."""
    order = mixing.square().sum(-2).argsort(descending=True, stable=True)
    return order, torch.where(skew.gather(-1, order) < 0, -1, 1).to(skew)


def _warn_of_wild(spans: list[Span]) -> None:
    wild = [span for span in spans if span.reason == "wild"]
    if wild:
        n_rows = sum(span.stop - span.start for span in wild)
        rows = "1 wild row" if n_rows == 1 else f"{n_rows} wild rows"
        warnings.warn(
            f"the ICA left out {rows}, starting at row {wild[0].start}: see left_out, or keep them with robust=False",
            stacklevel=1,
        )
