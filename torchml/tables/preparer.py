"""The stage that turns a table's rows into vectors, and vectors back into the table's units and words."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.checks import positive
from torchml.data import Data
from torchml.errors import InputError
from torchml.learned import decode, empty, encode
from torchml.learner import Learner, State, Steps
from torchml.sources import by_name
from torchml.tables import amounts
from torchml.tables.categories import OTHER, Coded, Words, common_words, words_of

SAMPLE = 20_000  # rows, of which 200 lie beyond each outer percentile
SAMPLE_VALUES = 2**22  # in the sample, so a wide table has fewer rows
FEWEST_ROWS = 2000  # in the sample, however wide the table
COLUMNS_AT_ONCE = 64  # choosing a logarithm takes about 1 MB for each
FURTHEST = 1e12  # standard deviations, whose squares still add up in float32
NUMBER = -1  # in `slots`


class TablePreparer(Learner):
    """Rows of amounts and categories as vectors in which each column weighs alike.

    Two rows that differ in a column are sqrt(2) apart in it, in the root mean square. So a measurement has
    variance 1, and a category is a 0 or 1 for each common word and one for all other words. Gaps stay NaN.

    Args:
        column_weights: How many columns a column counts as, by its name or position. The others count as 1.
        standardize: False leaves numbers in their own units.
        robust: Take the logarithm of skewed amounts, and draw outliers in. False only divides each column of
            numbers by its standard deviation, so that 0 stays 0.

    A DataFrame's columns of text, or of the type `category`, are categories. `transform` takes whatever `fit`
    does. `m(x)` takes a tensor in which a category is a position in its column's `words`.

    >>> import pandas as pd, torchml
    >>> frame = pd.DataFrame({"age": [20, 20, 40, 40], "plan": ["a", "b", "a", "b"]})
    >>> torchml.fit(TablePreparer(), frame).transform(frame[1:3])
    tensor([[-0.7071,  0.0000,  1.0000,  0.0000],
            [ 0.7071,  1.0000,  0.0000,  0.0000]])
    """

    takes_gaps = True
    warm_starts = False

    def __init__(
        self, column_weights: Mapping[Any, float] | None = None, standardize: bool = True, robust: bool = True
    ) -> None:
        super().__init__()
        weights = {str(name): positive(f"the weight of {name!r}", w) for name, w in (column_weights or {}).items()}
        self.column_weights = weights or None
        self.standardize = standardize
        self.robust = robust
        self.word_lists = empty(torch.uint8)
        # For each column whose logarithm is taken:
        self.logged = empty(torch.long)  # its position
        self.anchor = empty()
        self.width = empty()
        # For each column:
        self.centre = empty()
        self.unit = empty()
        self.knee = empty()  # empty if outliers are left as they are
        # For each feature of a vector:
        self.owners = empty(torch.long)  # its column
        self.slots = empty(torch.long)  # the position of its word, or NUMBER
        self.gain = empty()  # the root of its column's weight

    @property
    def n_features(self) -> int:
        return len(self.centre)

    @property
    def words(self) -> list[Words]:
        """For each column, its common words from the commonest, or None if it holds numbers."""
        return decode(self.word_lists) or []

    @property
    def names(self) -> list[str]:
        """The names of the columns, which for an array are column_0, column_1, ..."""
        return self.columns or [f"column_{position}" for position in range(self.n_features)]

    @property
    def categories(self) -> list[str]:
        """The names of the columns of categories."""
        return [name for name, words in zip(self.names, self.words, strict=True) if words is not None]

    @property
    def widths(self) -> list[int]:
        """How many features of a vector each column has."""
        return _widths(self.words)

    def consistent(self) -> bool:
        columns_agree = len(self.words) == len(self.unit) == self.n_features and len(self.knee) in (0, self.n_features)
        return columns_agree and len(self.owners) == len(self.slots) == len(self.gain) == sum(self.widths)

    def read(self, inputs: Any) -> Data:
        if hasattr(inputs, "iloc") and inputs.ndim == 2:
            inputs = self._coded(by_name(inputs, self.columns))
        rows = inputs.rows if isinstance(inputs, Data) else None
        if isinstance(rows, Coded) and self.fitted and rows.words != self.words:
            # Left-out rows are first read before the training rows' words are known.
            recoded = self.read(rows.frame).to(inputs.device).seeded(inputs.seed)
            return recoded.annotated(inputs.labels, inputs.weights)
        return super().read(inputs)

    def _coded(self, frame: Any) -> Any:
        words = self.words if self.fitted else common_words(frame)
        if len(words) != frame.shape[1]:
            return frame  # for `check` to refuse
        if all(own is None for own in words) and all(dtype.kind in "biuf" for dtype in frame.dtypes):
            return frame
        rows = Coded(frame, words)
        return Data.of(rows).named(rows.columns)

    def steps(self, data: Data, state: State) -> Steps:
        if state.get("prepared"):
            return
        words = words_of(data)
        n_rows = min(max(SAMPLE_VALUES // data.n_features, FEWEST_ROWS), SAMPLE)
        sample = data[data.draw(n_rows)].double()
        is_number = torch.tensor([own is None for own in words], device=sample.device)
        self.lay_out(words)
        if self.standardize:
            ordered = torch.zeros_like(sample)  # which leaves the codes of categories as they are
            ordered[:, is_number] = amounts.in_order(sample[:, is_number])
            self._fit_scales(ordered)
        state["prepared"] = True
        yield {"features": len(self.owners)}

    def lay_out(self, words: list[Words]) -> None:
        """Fit it to leave numbers as they are, and to give each of these `words` a feature."""
        owners = torch.arange(len(words)).repeat_interleave(torch.tensor(_widths(words)))
        slots = [slot for own in words for slot in ([NUMBER] if own is None else range(len(own) + 1))]
        self.keep(word_lists=encode(words), owners=owners, slots=torch.tensor(slots))
        self.keep(centre=torch.zeros(len(words)), unit=torch.ones(len(words)))
        self.keep(gain=self._weights().sqrt()[owners])

    def _weights(self) -> Tensor:
        weights = torch.ones(len(self.words), dtype=torch.float64)
        positions = {str(position): position for position in range(len(weights))}
        positions |= {name: position for position, name in enumerate(self.columns)}
        for name, weight in (self.column_weights or {}).items():
            if name not in positions:
                raise InputError(f"column_weights names {name!r}, which is not a column of the data")
            weights[positions[name]] = weight
        return weights

    def _fit_scales(self, x: Tensor) -> None:
        if not self.robust:
            self.keep(unit=amounts.moments(x)[1])
            return
        choices = [amounts.choose_logarithms(part) for part in x.split(COLUMNS_AT_ONCE, dim=1)]
        anchor, width = (torch.cat(parts) for parts in zip(*choices, strict=True))
        logged = width.nonzero()[:, 0]
        self.keep(logged=logged, anchor=anchor[logged], width=width[logged])
        straight = self._straightened(x)
        centre, unit = amounts.robust_moments(straight)
        self.keep(centre=centre, unit=unit, knee=amounts.choose_knees((straight - centre) / unit))

    def _straightened(self, x: Tensor) -> Tensor:
        if len(self.logged) == 0:
            return x
        return x.index_copy(-1, self.logged, amounts.signed_log((x[..., self.logged] - self.anchor) / self.width))

    def forward(self, x: Tensor) -> Tensor:
        return self._vectors(x, amounts.shorten_tails)

    def clipped(self, x: Tensor) -> Tensor:
        """The vectors with outliers at the edge of the ordinary values, where they cannot draw a model to them."""
        return self._vectors(x, lambda z, knee: z.clamp(-knee, knee))

    def unclipped(self, x: Tensor) -> Tensor:
        """The vectors with outliers where they are, so that one wild cell stands out among many columns."""
        return self._vectors(x, lambda z, _: z.clamp(-FURTHEST, FURTHEST))

    def _vectors(self, x: Tensor, tails: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        self.check(x)
        x = x.to(torch.promote_types(x.dtype, self.centre.dtype))
        z = (self._straightened(x) - self.centre) / self.unit
        if len(self.knee):
            z = tails(z, self.knee)
        if len(self.owners) > self.n_features:
            codes = x.index_select(-1, self.owners)
            indicators = (codes == self.slots).to(z.dtype).masked_fill(codes.isnan(), torch.nan)
            z = torch.where(self.slots == NUMBER, z.index_select(-1, self.owners), indicators)
        return (z * self.gain).to(self.centre.dtype)

    def transform(self, inputs: Any) -> Tensor:
        """The vectors of a DataFrame, or of anything else that `fit` takes."""
        return self.evaluate(self, inputs)

    def inverse(self, vectors: Tensor) -> Tensor:
        """Rows in the table's own units. A category is the position of its strongest common word."""
        self.check()
        vectors = vectors / self.gain
        z = self.first_features(vectors)
        if len(self.knee):
            z = amounts.restore_tails(z, self.knee)
        x = z * self.unit + self.centre
        x[..., self.logged] = self.anchor + self.width * amounts.signed_exp(x[..., self.logged])
        parts = vectors.split(self.widths, dim=-1)
        for column, words in enumerate(self.words):
            if words is not None:
                strongest = parts[column][..., : max(len(words), 1)].argmax(-1).to(x.dtype)
                x[..., column] = strongest.masked_fill(z[..., column].isnan(), torch.nan)
        return x

    def first_features(self, vectors: Tensor) -> Tensor:
        """(..., columns): each number on its prepared scale, and each category's feature for its first word."""
        widths = torch.tensor(self.widths)
        return vectors.index_select(-1, (widths.cumsum(0) - widths).to(vectors.device))

    def spell(self, x: Tensor) -> dict[str, np.ndarray]:
        """Rows from `inverse` as named columns, with words for categories and None for their gaps."""
        columns = {}
        for name, words, values in zip(self.names, self.words, x.detach().cpu().T, strict=True):
            if words is None:
                columns[name] = values.numpy()
            else:
                columns[name] = np.array([*words, OTHER, None])[values.nan_to_num(-1).long().numpy()]
        return columns

    def sum_by_column(self, values: Tensor) -> Tensor:
        """A value for each feature, (..., features), added up within each column."""
        if len(self.owners) == self.n_features:
            return values
        return torch.stack([part.sum(-1) for part in values.split(self.widths, dim=-1)], dim=-1)


def _widths(words: list[Words]) -> list[int]:
    return [1 if own is None else len(own) + 1 for own in words]
