"""Arrays, sounds and pictures."""

import struct

import numpy as np
import pytest
import soundfile
from PIL import Image

from torchml.errors import InputError
from torchml.files import Reading, read_image, read_recording, read_rows, sounds

NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, (4000, 9)).astype(np.float32)


@pytest.mark.parametrize(
    ("values", "missing", "masked"),
    [
        (np.uint8([56, 0, 255]), ["-200", "0.5", "256", "NA"], []),
        (np.uint8([56, 0, 255]), ["255", "none"], [2]),
        (np.float32([-999.9, 1, 2]), ["-999.9", "2"], [0, 2]),
    ],
)
def test_missing_masks_only_equal_values_of_an_array(tmp_path, values, missing, masked):
    np.save(tmp_path / "x.npy", values)
    assert np.flatnonzero(np.isnan(read_rows(tmp_path / "x.npy", Reading(missing=missing)).values)).tolist() == masked


def test_gaps_in_a_recording_stay_in_place(tmp_path):
    (tmp_path / "x.csv").write_text(content := "a,b\n1.5,2.0\n,\n,3.0\n4.0,5.0\n")
    recording = read_recording([tmp_path / "x.csv"], Reading())
    recording.write(tmp_path / "y.csv", [recording.values])
    assert (tmp_path / "y.csv").read_text() == content


@pytest.mark.parametrize(("subtype", "level", "gain"), [("FLOAT", 3000, 1), ("FLOAT", 1, 1), ("PCM_16", 1, 3)])
def test_channels_keep_their_scale(tmp_path, subtype, level, gain):
    soundfile.write(tmp_path / "x.wav", level * NOISE, 8000, subtype)
    recording = read_recording([tmp_path / "x.wav"], Reading())
    recording.write(tmp_path / "y.wav", [gain * recording.values])
    np.testing.assert_allclose(soundfile.read(tmp_path / "y.wav")[0], gain * level * NOISE, atol=2e-4)


def test_more_microphones_than_flac_holds_are_written_as_wav(tmp_path):
    paths = [tmp_path / f"{n}.flac" for n in range(9)]
    for path, channel in zip(paths, NOISE.T, strict=True):
        soundfile.write(path, channel, 8000)
    recording = read_recording(paths, Reading())
    recording.write(tmp_path / f"all{recording.suffix}", [recording.values])
    np.testing.assert_allclose(soundfile.read(tmp_path / "all.wav")[0], NOISE, atol=1e-4)
    assert read_recording(paths[:8], Reading()).suffix == ".flac"


@pytest.mark.parametrize(
    ("name", "form"), [("x.wav", "WAV"), ("x.wav", "WAVEX"), ("x.wav", "RF64"), ("x.flac", "FLAC")]
)
def test_a_truncated_sound_is_refused(tmp_path, name, form):
    path = tmp_path / name
    soundfile.write(path, np.tile(NOISE[:, :2], (4, 1)), 8000, format=form)
    assert len(read_recording([path], Reading()).values) == 16_000
    path.write_bytes(path.read_bytes()[:-9000])
    with pytest.raises(InputError, match=r"cut short|not whole"):
        read_recording([path], Reading())


def test_a_streamed_wav_states_no_size_and_is_whole(tmp_path):
    soundfile.write(path := tmp_path / "x.wav", NOISE, 8000)
    content = path.read_bytes()
    size = content.index(b"data") + 4
    path.write_bytes(content[:size] + b"\xff" * 4 + content[size + 4 :])
    assert len(read_recording([path], Reading()).values) == len(NOISE)


def test_a_microphone_shorter_than_its_fellows_is_refused(tmp_path):
    soundfile.write(tmp_path / "a.wav", NOISE[:, 0], 8000)
    soundfile.write(tmp_path / "b.wav", NOISE[:3000, 1], 8000)
    with pytest.raises(InputError, match=r"4,000 samples.*3,000: cut them"):
        read_recording([tmp_path / "a.wav", tmp_path / "b.wav"], Reading())


def test_a_wav_too_long_for_its_header_is_refused_and_rf64_is_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(sounds, "WAV_BYTES", 10_000)
    soundfile.write(tmp_path / "x.wav", NOISE, 8000)
    with pytest.raises(InputError, match="RF64"):
        read_recording([tmp_path / "x.wav"], Reading())
    sounds.write_sound(tmp_path / "x.wav", sounds.Sound(NOISE, 8000, "FLOAT"))
    np.testing.assert_array_equal(read_recording([tmp_path / "x.wav"], Reading()).values, NOISE)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize(("ink", "ground"), [(255, 0), (240, 0), (0, 1), (120, 1)])
def test_a_drawing_on_a_transparent_ground_shows(tmp_path, mode, ink, ground):
    icon = Image.new("RGBA", (8, 8), (ink, ink, ink, 0))
    icon.paste((ink, ink, ink, 255), (2, 2, 6, 6))
    icon.convert(mode).save(tmp_path / "icon.png")
    pixels = read_image(tmp_path / "icon.png", grey=True)[0]
    assert pixels[0, 0] == ground and pixels[4, 4] == pytest.approx(ink / 255, abs=0.02)


def test_a_mistyped_exif_tag_does_not_hide_the_orientation(tmp_path):
    orientation, resolution_as_text = struct.pack("<HHII", 274, 3, 1, 6), struct.pack("<HHI4s", 282, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + orientation + resolution_as_text + bytes(4)
    Image.new("RGB", (30, 10)).save(tmp_path / "x.jpg", exif=exif)
    assert read_image(tmp_path / "x.jpg").shape == (3, 30, 10)
