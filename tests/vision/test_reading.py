import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from torchml.files.images import list_images, read_image
from torchml.vision.drawn import draw_leaf

LEAF = draw_leaf("veined", 0).crop((0, 20, 160, 140))
GREY = np.asarray(LEAF.convert("L"))


def assert_shows(picture, expected, tolerance=1e-6):
    expected = torch.tensor(np.asarray(expected.convert("RGB"))).permute(2, 0, 1) / 255
    image = read_image(picture)
    assert image.shape == expected.shape and image.dtype == torch.float32
    assert (image - expected).abs().mean() <= tolerance


@pytest.mark.parametrize(
    ("name", "image", "shown"),
    [
        ("grey.png", LEAF.convert("L"), LEAF.convert("L")),
        ("palette.gif", LEAF.quantize(), LEAF),
        ("palette.png", LEAF.quantize(), LEAF),
        ("rgba.png", LEAF.convert("RGBA"), LEAF),
        ("cmyk.jpg", LEAF.convert("CMYK"), LEAF),
        ("cmyk.tif", LEAF.convert("CMYK"), LEAF),
        ("colour.JPG", LEAF, LEAF),
        ("colour.bmp", LEAF, LEAF),
        ("colour.webp", LEAF, LEAF),
        ("bits.tiff", Image.fromarray(GREY > 128), Image.fromarray(GREY > 128)),
        ("deep.png", Image.fromarray(GREY * np.uint16(257)), LEAF.convert("L")),
        ("deep.pgm", Image.fromarray(GREY * np.uint16(257)), LEAF.convert("L")),
        ("big-endian.tif", Image.fromarray((GREY * np.uint16(257)).astype(">u2")), LEAF.convert("L")),
        ("float.tif", Image.fromarray(GREY / np.float32(255)), LEAF.convert("L")),
    ],
)
def test_every_mode_is_read_as_a_viewer_shows_it(tmp_path, name, image, shown):
    image.save(tmp_path / name)
    assert_shows(tmp_path / name, shown, tolerance=0.015)
    assert_shows(read_image(tmp_path / name, grey=True), shown.convert("L"), tolerance=0.015)


def test_sixteen_bits_are_kept():
    assert read_image(np.array([[1, 2]], np.uint16), grey=True).flatten().tolist() == pytest.approx(
        [1 / 65535, 2 / 65535]
    )


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_lies_on_white(tmp_path, mode):
    Image.new(mode, (4, 4), 0).save(tmp_path / "clear.png", **({"transparency": 0} if mode == "P" else {}))
    assert_shows(tmp_path / "clear.png", Image.new("L", (4, 4), 255))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_exif_rotation_is_applied_once(tmp_path, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    LEAF.rotate(90, expand=True).save(tmp_path / f"side{suffix}", exif=exif)
    assert_shows(tmp_path / f"side{suffix}", LEAF, tolerance=0.015)


def test_arrays_and_tensors_in_any_layout():
    array = np.array(LEAF)
    for picture in (LEAF, array, array / 255, array.astype(np.int32), array.transpose(2, 0, 1), read_image(LEAF)):
        assert_shows(picture, LEAF)
    for picture, cause in [(np.full((5, 5), np.nan), "NaN"), (np.zeros((9, 9, 9)), "shape"), (np.zeros(3), "shape")]:
        with pytest.raises(ValueError, match=cause):
            read_image(picture)


@given(st.integers(1, 300), st.integers(1, 300), st.integers(1, 100))
def test_shrinking_keeps_the_proportions(width, height, longest):
    shrink = min(1, longest / max(width, height))
    shape = read_image(Image.new("RGB", (width, height)), longest=longest).shape
    assert shape[1:] == pytest.approx((height * shrink, width * shrink), abs=1) and min(shape) > 0


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".gif", ".webp", ".bmp"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.6])
def test_a_truncated_file_is_named(tmp_path, suffix, kept):
    LEAF.save(path := tmp_path / f"cut{suffix}")
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ValueError, match=path.name):
        read_image(path)


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    (tmp_path / "huge.pgm").write_bytes(b"P5 20000 20000 255 ")
    with pytest.raises(ValueError, match=r"huge\.pgm has too many pixels: shrink it"):
        read_image(tmp_path / "huge.pgm")


def test_listing_passes_over_what_is_not_a_picture(tmp_path):
    pictures = ["a/deep/1.png", "b/2.JPG", "c.heic"]
    others = ["Thumbs.db", ".DS_Store", "b/._2.JPG", ".cache/3.png", "notes.txt"]
    for name in [*pictures, *others, "run/mosaic.png", "run/metrics.json", "run/model.safetensors"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert list_images(tmp_path) == [tmp_path / name for name in pictures]
    (tmp_path / "empty").mkdir()
    for name, cause in [("empty", "holds no pictures"), ("notes.txt", "not a folder")]:
        with pytest.raises(ValueError, match=cause):
            list_images(tmp_path / name)
