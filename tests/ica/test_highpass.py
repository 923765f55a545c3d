import torch
from hypothesis import given
from hypothesis import strategies as st

import torchml
from torchml.data import Data

TIME = torch.arange(4000.0) / 100
FAST = torch.sin(2 * torch.pi * 7 * TIME)[:, None]
DRIFTING = FAST + torch.sin(2 * torch.pi * 0.02 * TIME)[:, None] + 1000
FILTER = torchml.HighPass(1, rate=100)


@given(st.integers(0, 3000), st.integers(1, 900))
def test_a_gap_stays_in_place_and_hardly_disturbs_its_edges(start, length):
    x = DRIFTING.clone()
    x[start : start + length] = torch.nan
    filtered = FILTER(x)
    assert filtered.isnan().equal(x.isnan())
    assert (filtered - FAST).nan_to_num(0).abs().max() < 0.15
    data = Data.of(x).map(FILTER, FILTER.context)
    pieces = torch.cat([data[first : first + 333] for first in range(0, len(x), 333)])
    torch.testing.assert_close(pieces, filtered, atol=1e-5, rtol=0, equal_nan=True)


def test_a_wild_value_changes_nothing_beyond_the_filters_reach():
    x = DRIFTING.clone()
    x[0] = 2**31
    torch.testing.assert_close(FILTER(x)[FILTER.reach + 1 :], FILTER(DRIFTING)[FILTER.reach + 1 :], atol=1e-5, rtol=0)
