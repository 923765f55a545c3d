from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

import torchml
from tests.som import literal
from tests.som.test_som import MapContract
from torchml.som import recursive
from torchml.som.recurrent import leaky_average


def wander(n_steps=400, seed=0):
    noise = np.random.default_rng(seed).normal(size=(n_steps, 2))
    return torch.tensor(lfilter([1], [1, -0.7], noise, axis=0))


@pytest.fixture(scope="module", autouse=True)
def _short_recursive_epochs():
    with patch.object(recursive, "UPDATES", 50):
        yield


class TestLeakyMaps(MapContract):
    def make(self):
        return torchml.TemporalKohonenMap((3, 4), leak=0.3)  # a RecurrentSOM, with targets of its own besides

    def inputs(self):
        return wander().float()


class TestRecursiveSOM(TestLeakyMaps):
    def make(self):
        return torchml.RecursiveSOM((3, 3), epochs=2)


@settings(max_examples=15)
@given(st.integers(0, 99), st.floats(0.001, 1))
def test_winners_are_those_of_the_recurrences(seed, leak):
    x = wander(150, seed)
    for kind, winners, rate in [
        (torchml.RecurrentSOM, literal.recurrent_winners, leak),
        (torchml.TemporalKohonenMap, literal.temporal_kohonen_winners, 1 - leak),
    ]:
        som = torchml.fit(kind((3, 4), leak=leak, epochs=2), x)
        assert som.predict(x).tolist() == winners(x.numpy(), som.weights.numpy(), rate)


def test_recursive_winners_are_those_of_the_recurrence():
    x = wander()
    som = torchml.fit(torchml.RecursiveSOM((3, 4), epochs=3), x)
    alpha = som.alpha / som.spread.item() ** 2
    assert som.predict(x).tolist() == literal.recursive_winners(
        x.numpy(), som.weights.numpy(), som.contexts.numpy(), alpha, 0.7
    )


@pytest.mark.parametrize("leak", [0.999, 0.5, 1e-3, 1e-7])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-8), (torch.float32, 2e-4)])
def test_the_filter_is_exact_on_long_sequences(leak, dtype, tolerance):
    x = wander(300_001) + 1000
    sums, totals = (lfilter([1], [1, leak - 1], each, axis=0) for each in (x, np.ones_like(x)))
    np.testing.assert_allclose(leaky_average(x.to(dtype), leak), sums / totals, atol=tolerance, rtol=0)


def test_without_memory_it_is_the_plain_map():
    x = wander()
    assert torchml.fit(torchml.RecurrentSOM((3, 3), leak=1), x).weights.equal(
        torchml.fit(torchml.SOM((3, 3)), x).weights
    )


def test_the_two_leaky_maps_learn_their_own_targets():
    x = wander()
    averages = leaky_average(x, 0.2)
    torch.testing.assert_close(torchml.fit(torchml.RecurrentSOM(1, leak=0.2), x).weights[0], averages.mean(0))
    torch.testing.assert_close(torchml.fit(torchml.TemporalKohonenMap(1, leak=0.2), x).weights[0], x.mean(0))


@pytest.mark.parametrize("som", [torchml.RecurrentSOM((3, 3), leak=0.1), torchml.RecursiveSOM((3, 3), epochs=2)])
def test_sequences_of_any_lengths_do_not_remember_each_other(som):
    sequences = [wander(length, length) for length in (50, 1, 200, 50)]
    torchml.fit(som, sequences)
    assert som.predict(sequences).equal(torch.cat([som.predict(sequence) for sequence in sequences]))
    assert som.predict(torch.stack([sequences[2][:50], sequences[0]]))[1].equal(som.predict(sequences[0]))


def test_a_stream_in_pieces_equals_the_whole():
    x = torch.stack([wander(), wander(seed=1)])
    som, state, pieces = torchml.fit(torchml.RecurrentSOM((3, 3), leak=0.05), x), None, []
    for piece in x.split([1, 7, 300, 92], dim=1):
        winners, state = som.stream(piece, state)
        pieces.append(winners)
    assert torch.cat(pieces, dim=1).equal(som.predict(x))


def test_a_float32_stream_with_a_long_memory_and_an_offset_equals_the_whole():
    x = wander(3000).float() + 1000
    som, state, pieces = torchml.fit(torchml.RecurrentSOM((4, 4), leak=1e-4), x), None, []
    for piece in x.split(5):
        winners, state = som.stream(piece, state)
        pieces.append(winners)
    assert torch.cat(pieces).equal(som.predict(x))


def test_steps_unroll_to_forward_with_its_gradients():
    som = torchml.fit(torchml.RecurrentSOM((3, 3), leak=0.3), wander()).requires_grad_()
    x = torch.stack([wander(12), wander(12, seed=1)]).requires_grad_()
    state, steps = None, []
    for row in x.unbind(1):
        distances, state = som.step(row, state)
        steps.append(distances)
    torch.testing.assert_close(torch.stack(steps, dim=1), som(x))
    gradients = (torch.autograd.grad(last.sum(), [x, som.weights]) for last in (steps[-1], som(x)[:, -1]))
    torch.testing.assert_close(*gradients)


def test_a_recursive_map_before_another_stage_sees_whole_sequences():
    def weights(batch_size):
        stages = torchml.Pipeline(torchml.RecursiveSOM((2, 2), epochs=1), torchml.SOM((2, 2)))
        return torchml.fit(stages, wander(100), batch_size=batch_size)[1].weights

    torch.testing.assert_close(weights(7), weights(None))


def test_memory_shows_in_the_temporal_quantisation_error():
    bits = torch.randint(2, (3000, 1), generator=torch.Generator().manual_seed(0)).float()
    maps = [torchml.SOM((4, 4)), torchml.RecurrentSOM((4, 4)), torchml.RecursiveSOM((4, 4), epochs=20)]
    plain, *others = (
        torchml.temporal_quantization_error(bits, torchml.fit(som, bits).predict(bits), 3) for som in maps
    )
    torch.testing.assert_close(plain, torch.tensor([0, 0.5, 0.5]), atol=0.01, rtol=0)
    assert all(errors[1] < 0.25 for errors in others)
