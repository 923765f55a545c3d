import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.som import literal
from torchml.som import lattice as module
from torchml.som.lattice import DISTANCES, TOPOLOGIES, Lattice


@pytest.mark.parametrize(
    ("topology", "distance", "rows"),
    [
        ("rectangular", "chebyshev", "011122 101122 110111 111011 221101 221110"),
        ("rectangular", "hops", "011223 102132 120112 211021 231201 322110"),
        ("hexagonal", "hops", "011222 101122 110111 211021 221201 221110"),
    ],
)
def test_known_distances(topology, distance, rows):
    expected = [[int(digit) for digit in row] for row in rows.split()]
    assert Lattice((3, 2), topology, distance=distance).distances().tolist() == expected


@settings(max_examples=150)
@given(st.integers(1, 7), st.integers(1, 7), st.sampled_from(TOPOLOGIES), st.booleans())
def test_hops_and_links_are_those_of_the_graph(rows, columns, topology, wrap):
    try:
        lattice = Lattice((rows, columns), topology, wrap, "hops")
    except ValueError:
        assert (wrap and (rows % 2 or columns % 2)) or (topology, columns) == ("triangular", 1)
        return
    paths = literal.hops(lattice)
    np.testing.assert_array_equal(lattice.distances(), paths)
    np.testing.assert_array_equal(lattice.links, np.nonzero(paths == 1))


@pytest.mark.parametrize(("topology", "n"), [("rectangular", 4), ("hexagonal", 6), ("triangular", 3), ("random", 6)])
def test_on_a_torus_every_unit_has_all_its_neighbours(topology, n):
    assert (Lattice((4, 6), topology, wrap=True).links[0].bincount() == n).all()


@pytest.mark.parametrize("distance", DISTANCES)
def test_smoothing_in_pieces_equals_the_whole(distance, monkeypatch):
    monkeypatch.setattr(module, "TABLE_VALUES", 100)
    lattice, values = Lattice((5, 4), "random", distance=distance), torch.arange(40.0).double().view(1, 20, 2)
    h = np.exp(-(literal.lattice_distances(lattice) ** 2) / 8)
    np.testing.assert_allclose(lattice.smooth(values, torch.tensor([2.0]))[0], h @ values[0].numpy())
