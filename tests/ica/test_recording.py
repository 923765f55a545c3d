"""Taking components out of a recording."""

import torch

import torchml
from tests.ica.signals import fitted, mixed, mixture


def test_a_clip_loses_its_only_two_beats_and_keeps_its_glitch():
    sources = mixture("uuuu", 8000)[1]
    for number, start in enumerate(range(200, len(sources), 400)):
        sources[start : start + 5, 0] += torch.tensor([10, 40, 70, 40, 10]) * (1 + number / 100)
    x, mixing = mixed(sources)
    ica = fitted(torchml.NaturalGradientICA(), x)
    beat = int((ica.unmixing @ mixing)[:, 0].abs().argmax())
    clip = x[:700].clone()
    clip[400, 2] = 9999
    expected = ica.remove(clip, [beat])
    expected[400] = clip[400]
    torch.testing.assert_close(torchml.without(ica, clip, [beat]).collect(), expected)
