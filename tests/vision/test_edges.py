import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from torchml.files.images import read_image
from torchml.vision.drawn import KINDS, draw_leaf
from torchml.vision.edges import EdgeFeatures
from torchml.vision.filters import coordinates
from torchml.vision.metric import neighbour_whitening
from torchml.vision.paper import PaperFeatures
from torchml.vision.stream import extract
from torchml.vision.subject import find_subject


@settings(max_examples=6)
@given(st.sampled_from(list(KINDS)), st.integers(0, 99), st.sampled_from(Image.Transpose))
def test_quarter_turns_and_mirrors_change_nothing(kind, seed, turn):
    leaf = draw_leaf(kind, seed).crop((0, 4, 160, 156))
    first, second = extract(EdgeFeatures(), [leaf, leaf.transpose(turn)])
    torch.testing.assert_close(first, second, atol=0.01, rtol=0)


def test_angle_size_and_place_matter_less_than_the_kind():
    leaves = [draw_leaf(kind, 0, side=240) for kind in KINDS]
    moved = [Image.new("RGB", (300, 200), leaf.getpixel((0, 0))) for leaf in leaves]
    for leaf, sheet in zip(leaves, moved, strict=True):
        sheet.paste(leaf.rotate(33, Image.BICUBIC, fillcolor=leaf.getpixel((0, 0))).resize((170, 170)), (110, 10))
    distances = torch.cdist(extract(EdgeFeatures(), leaves), extract(EdgeFeatures(), moved))
    assert distances.argmin(1).tolist() == list(range(len(KINDS)))


@pytest.mark.parametrize("shade", [0.05, 1.0])
def test_an_object_is_found_under_uneven_light(shade):
    x, y = coordinates(torch.empty(96, 96))
    disc = torch.hypot(x - 0.3, y + 0.2) < 0.4
    image = ((0.5 + 0.15 * x - 0.1 * y * y).where(~disc, shade)).expand(1, 3, 96, 96)
    mask = find_subject(image, torch.ones(1, 2), 96).mask[0]
    expected = torch.hypot(x, y) < 2**0.5 / 2.4  # a disc's radius is sqrt(2) radii of gyration
    assert ((mask > 0.5) != expected).float().mean() < 0.02


def test_twelve_bits_in_a_sixteen_bit_picture_are_enough():
    leaves = [np.asarray(draw_leaf(kind, 0).convert("L")) for kind in KINDS]
    dark = extract(EdgeFeatures(), [leaf * np.uint16(16) for leaf in leaves])
    assert torch.cdist(extract(EdgeFeatures(), leaves), dark).argmin(0).tolist() == list(range(len(KINDS)))


def test_noise_and_dots_are_textures():
    dots = torch.zeros(3, 96, 96)
    dots[:, 1::8, 1::8] = 1
    noise = torch.rand(3, 96, 96, generator=torch.Generator().manual_seed(0))
    masks = find_subject(torch.stack([dots, noise]), torch.ones(2, 2), 64).mask
    assert masks.mean((1, 2)).tolist() == pytest.approx([torch.pi / 4] * 2, abs=0.03)


@pytest.mark.parametrize("extractor", [EdgeFeatures(), PaperFeatures()], ids=["edges", "paper"])
def test_constant_and_tiny_images_have_finite_features(extractor):
    speck = np.zeros((200, 200), np.uint8)
    speck[100, 100] = 255
    sizes = [(1, 1), (3, 2), (900, 1), (50, 50)]
    images = [Image.new("L", size, shade) for size in sizes for shade in (0, 255)]
    assert extract(extractor, [*images, speck]).isfinite().all()


def test_a_batch_equals_its_pictures_and_has_finite_gradients():
    images = torch.stack([read_image(draw_leaf("lobed", 0)), torch.zeros(3, 160, 160)]).requires_grad_()
    features = EdgeFeatures()(images)
    torch.testing.assert_close(features[:1], EdgeFeatures()([images[0]]), atol=1e-3, rtol=0)
    features.sum().backward()
    assert images.grad.isfinite().all() and images.grad[0].any()


def test_the_metric_shrinks_what_disturbances_change():
    features = torch.randn(200, 3, generator=torch.Generator().manual_seed(0))
    lengths = neighbour_whitening(features, features * torch.tensor([3.0, 0, 0])).norm(dim=0)
    assert lengths[0] < lengths[1:].min() / 3
