import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader, TensorDataset

from torchml import kernels
from torchml.data import Data
from torchml.processes import Processes

X = torch.arange(60.0).view(20, 3)


@given(st.integers(1, 25), st.integers(1, 25))
def test_sums_do_not_depend_on_blocks_or_shares(batch_size, n_processes):
    data = Data.of(X).in_batches(batch_size)
    shares = [data.split(Processes(rank, n_processes)) for rank in range(n_processes)]
    assert sum(share.reduce(lambda x: (x.T @ x,))[0] for share in shares).equal((X.T @ X).double())
    assert torch.cat([share.sample(7, 1).collect() for share in shares]).equal(data.sample(7, 1).collect())


@given(st.lists(st.integers(1, 12), min_size=1, max_size=4), st.integers(1, 9))
def test_a_filter_sees_its_context_and_no_other_sequence(lengths, batch_size):
    def add_previous(x):
        return x + torch.nn.functional.pad(x, (0, 0, 1, -1))

    sequences = [X[:length] + 100 * number for number, length in enumerate(lengths)]
    filtered = Data.of(sequences).in_batches(batch_size).map(add_previous, context=1)
    expected, chosen = torch.cat([add_previous(each) for each in sequences]), filtered.draw(3)
    assert filtered.collect().equal(expected) and filtered[chosen].equal(expected[chosen])


def test_large_files_and_loaders_stream(monkeypatch):
    monkeypatch.setattr("torchml.loaders.SPOOL_BYTES", 100)
    monkeypatch.setattr("torchml.data.HOLD_BYTES", 100)
    data = Data.of(DataLoader(TensorDataset(X, X[:, 0]), batch_size=7))
    assert data.rows.on_disk and data.hold() is data and data.collect().equal(X)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        (pd.DataFrame({"a": [1.0], "b": ["x"]}), "column 'b'"),
        (np.ones((2, 2), complex), "real numbers"),
        (np.ones((2, 2, 2)), "samples, features"),
        (torch.eye(2).to_sparse(), "sparse"),
        ([np.ones((2, 2)), np.ones((2, 3))], "different numbers"),
        (np.ma.masked_equal([[1.0, 2.0]], 2), "row 0, column 1 is NaN"),
    ],
)
def test_bad_inputs_are_named(inputs, words):
    with pytest.raises(ValueError, match=words):
        Data.of(inputs).check()


@given(st.integers(1, 600), st.integers(1, 70), st.booleans())
@torch.no_grad()
def test_the_fast_kernels_equal_the_plain_ones(n_rows, width, transposed):
    generator = torch.Generator().manual_seed(n_rows)
    a, b = torch.randn(n_rows, width, generator=generator), torch.randn(width, 200, generator=generator).T
    b = b if transposed else b.contiguous()
    torch.testing.assert_close(kernels.product(a, b), a @ b.T, atol=1e-4, rtol=0)
    torch.testing.assert_close(kernels.tanh(5 * a), (5 * a).tanh())
    torch.testing.assert_close(kernels.sum_of_logs(1 + a.sigmoid()), (1 + a.sigmoid()).log().sum(-1))
