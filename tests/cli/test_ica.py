import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from scipy import signal, stats

import torchml
from torchml.cli import main
from torchml.demos import ica
from torchml.files.results import write_table
from torchml.files.table import read_table

SOURCES = np.random.default_rng(0).laplace(size=(3000, 3))
MIXING = np.array([[1, 0.6, 0.3], [0.5, 1, 0.4], [0.2, 0.7, 1]])
MIXED = SOURCES @ MIXING.T


@pytest.fixture(autouse=True)
def _no_tensorboard_figures(monkeypatch):
    monkeypatch.setattr(torchml.Pipeline, "views", lambda *_: {})  # drawing is slow


def run(*arguments):
    assert main(list(map(str, arguments))) == 0


def worst_correlation(found, true):
    return np.abs(np.corrcoef(true.T, np.asarray(found).T)[: true.shape[1], true.shape[1] :]).max(1).min()


@pytest.fixture(scope="module")
def frame():
    return pd.DataFrame(MIXED, columns=["left", "$x_", "right"]).assign(time=np.arange(3000) / 100, note="=1+1")


@pytest.fixture(scope="module")
def trained(tmp_path_factory, frame):
    folder = tmp_path_factory.mktemp("ica")
    frame.to_csv(folder / "mixed.csv", index=False)
    run("ica", folder / "mixed.csv", "--out", folder)
    return folder


def test_a_table_gives_sources_beside_the_carried_columns(trained):
    sources = pd.read_csv(trained / "sources.csv")
    assert list(sources) == ["time", "note", "source_0", "source_1", "source_2"] and sources["note"][0] == "'=1+1"
    found = sources.iloc[:, 2:].to_numpy()
    assert worst_correlation(found, SOURCES) > 0.995
    components = pd.read_csv(trained / "components.csv")
    np.testing.assert_allclose(components["kurtosis"], stats.kurtosis(found), rtol=1e-5)
    np.testing.assert_allclose(components["skew"], stats.skew(found), rtol=1e-5)
    assert components["variance_explained"].sum() == pytest.approx(1)
    np.testing.assert_allclose(torchml.load(trained / "model.safetensors")(torch.tensor(MIXED)), found, atol=1e-9)
    assert (trained / "sources.png").exists() and list(trained.glob("tensorboard/*tfevents*"))


@pytest.mark.parametrize("suffix", [".tsv", ".xlsx", ".parquet", ".jsonl"])
def test_apply_matches_columns_by_name_and_keeps_the_format(trained, frame, tmp_path, suffix):
    other = frame.iloc[:50, ::-1].rename(columns=str.upper).assign(NOTE="kept")
    write_table(tmp_path / f"new{suffix}", other)
    run("apply", trained, tmp_path / f"new{suffix}", "--remove", "0,2", "--out", tmp_path)
    cleaned = read_table(tmp_path / f"cleaned{suffix}")
    assert cleaned.names == list(other) and cleaned.texts("note") == ["kept"] * 50
    kept = pd.read_csv(trained / "sources.csv")["source_1"][:50], pd.read_csv(trained / "mixing.csv")["source_1"]
    np.testing.assert_allclose(cleaned.numbers(list(frame)[:3]), np.outer(*kept) + MIXED.mean(0), atol=1e-8)


def test_apply_repeats_the_training_run_without_lightning(trained, tmp_path):
    code = "import sys; from torchml.cli import main; sys.exit(main() or 'pytorch_lightning' in sys.modules)"
    arguments = ["apply", trained / "model.safetensors", trained / "mixed.csv", "--out", tmp_path]
    subprocess.run([sys.executable, "-c", code, *arguments], check=True, capture_output=True)
    assert (tmp_path / "sources.csv").read_text() == (trained / "sources.csv").read_text()


def test_errors_name_the_cause(trained, frame, tmp_path, capsys):
    frame.drop(columns="right").to_csv(tmp_path / "less.csv", index=False)
    np.save(tmp_path / "wide.npy", MIXED[:50].T)
    np.save(tmp_path / "objects.npy", np.array([{}]))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "wide.npy").read_bytes()[:-8])
    (tmp_path / "text.wav").write_text("not sound")
    soundfile.write(tmp_path / "a.wav", MIXED[:, 0] / 20, 8000)
    soundfile.write(tmp_path / "b.wav", MIXED[:, 1] / 20, 16000)
    table = trained / "mixed.csv"
    for arguments, message in [
        (["apply", trained, tmp_path / "less.csv"], "lacks 'right'"),
        (["apply", trained, tmp_path / "wide.npy"], "trained on 3"),
        (["apply", trained, table, "--remove", "3"], "no component 3"),
        (["ica", table, "--highpass", "1"], "--rate"),
        (["ica", table, "--components", "4"], "rank 3"),
        (["ica", tmp_path / "wide.npy"], "transpose"),
        (["ica", tmp_path / "objects.npy"], "objects.npy"),
        (["ica", tmp_path / "cut.npy"], "not a whole .npy"),
        (["ica", tmp_path / "text.wav"], "not a sound file"),
        (["ica", tmp_path / "a.wav"], "one channel"),
        (["ica", tmp_path / "a.wav", tmp_path / "b.wav"], "16000 Hz"),
    ]:
        assert main([*map(str, arguments), "--out", str(tmp_path / "out")]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert message in line and not (tmp_path / "out").exists()


@pytest.mark.parametrize("method", ["fastica", "lmica"])
def test_an_array_is_written_in_blocks(tmp_path, monkeypatch, method):
    monkeypatch.setattr("torchml.data.CPU_BLOCK", 3000)
    np.save(tmp_path / "x.npy", np.asfortranarray(MIXED, np.float32))
    run("ica", tmp_path / "x.npy", "--method", method, "--out", tmp_path)
    found = np.load(tmp_path / "sources.npy")
    assert found.dtype == np.float32 and worst_correlation(found, SOURCES) > 0.99


def test_removal_from_the_filtered_or_the_unfiltered_recording(tmp_path):
    np.save(tmp_path / "x.npy", MIXED + np.linspace(0, 100, len(MIXED))[:, None] * [1, -1, 0])
    run("ica", tmp_path / "x.npy", "--rate", 100, "--highpass", 1, "--out", tmp_path)
    assert worst_correlation(np.load(tmp_path / "sources.npy"), SOURCES) > 0.97
    run("apply", tmp_path, tmp_path / "x.npy", "--remove", 0, "--out", tmp_path / "flat")
    run("apply", tmp_path, tmp_path / "x.npy", "--remove", 0, "--unfiltered", "--out", tmp_path / "raw")
    assert np.load(tmp_path / "flat/cleaned.npy").std() < 2 < 10 < np.load(tmp_path / "raw/cleaned.npy").std()


def test_unfiltered_removal_keeps_offsets_and_drift(tmp_path):
    slow = np.array([-16895, 300, 9000]) + 40 * np.sin(np.linspace(0, 3 * np.pi, len(MIXED)) + np.pi / 2)[:, None]
    np.save(tmp_path / "x.npy", MIXED + slow)
    run("ica", tmp_path / "x.npy", "--rate", 100, "--highpass", 1, "--out", tmp_path / "run")
    run("apply", tmp_path / "run", tmp_path / "x.npy", "--remove", "0,1,2", "--unfiltered", "--out", tmp_path)
    assert (np.load(tmp_path / "cleaned.npy") - slow).std() < 0.2 * MIXED.std()


def test_the_sources_that_change_with_the_seed_are_marked(tmp_path):
    random = np.random.default_rng(0)
    turn = random.uniform(0, 2 * np.pi, len(SOURCES))
    circle = np.stack([np.cos(turn), np.sin(turn)], axis=1)  # any two directions in its plane are as good
    np.save(tmp_path / "x.npy", np.column_stack([9 * SOURCES[:, 0], circle]) @ MIXING.T)
    run("ica", tmp_path / "x.npy", "--method", "fastica", "--tol", 1e-3, "--repeats", 8, "--out", tmp_path / "run")
    assert pd.read_csv(tmp_path / "run/components.csv")["stable"].tolist() == [True, False, False]


@pytest.mark.parametrize("options", ["", "--rate 100 --highpass 1"])
def test_gaps_glitches_and_corrupted_or_flat_stretches_are_reported_and_stay_in_place(tmp_path, capsys, options):
    x = MIXED.copy()
    x[200:230], x[500, 1], x[900, 0], x[2900:] = np.nan, np.nan, 2**31 - 1, 0
    x[1500:1560] = 300 * np.random.default_rng(1).normal(size=(60, 3))
    pd.DataFrame(x, columns=list("abc")).to_csv(tmp_path / "x.csv", index=False)
    run("ica", tmp_path / "x.csv", *options.split(), "--out", tmp_path / "run")
    assert "61 rows, starting at row 900" in capsys.readouterr().out
    spans = pd.read_csv(tmp_path / "run/left_out.csv")[["start", "stop", "reason"]].to_numpy().tolist()
    assert spans == [
        [200, 230, "missing"],
        [500, 501, "missing"],
        [900, 901, "wild"],
        [1500, 1560, "wild"],
        [2900, 3000, "flat"],
    ]
    is_sound, found = (x == MIXED).all(1), pd.read_csv(tmp_path / "run/sources.csv").to_numpy()
    assert (np.isnan(found).any(1) == np.isnan(x).any(1)).all()
    assert worst_correlation(found[is_sound], SOURCES[is_sound]) > 0.98
    assert pd.read_csv(tmp_path / "run/components.csv")["kurtosis"].max() < 5

    run("apply", tmp_path / "run", tmp_path / "x.csv", "--remove", "0,1,2", "--unfiltered", "--out", tmp_path / "less")
    cleaned = pd.read_csv(tmp_path / "less/cleaned.csv").to_numpy()
    np.testing.assert_allclose(cleaned[~is_sound], x[~is_sound])
    assert cleaned[is_sound].std() < 0.2 * MIXED.std()


def test_sound_neither_clips_nor_changes_its_loudness(tmp_path):
    soundfile.write(tmp_path / "x.wav", MIXED / 20, 8000, "PCM_24")
    run("ica", tmp_path / "x.wav", "--out", tmp_path)
    found, rate = soundfile.read(tmp_path / "sources.wav")
    assert rate == 8000 and worst_correlation(found, SOURCES) > 0.995
    np.testing.assert_allclose(np.abs(found).max(0), 0.99, atol=1e-4)
    run("apply", tmp_path, tmp_path / "x.wav", "--remove", 2, "--out", tmp_path / "less")
    expected = torchml.load(tmp_path / "model.safetensors").remove(torch.tensor(MIXED / 20).float(), [2])
    np.testing.assert_allclose(soundfile.read(tmp_path / "less/cleaned.wav")[0], expected, atol=1e-5)


def test_demo(tmp_path):
    assert float(ica.demo(tmp_path).split()[-3]) > 0.99


def test_the_heartbeats_of_mother_and_foetus(real_data, tmp_path):
    run("ica", real_data / "signals/foetal_ecg.csv", "--rate", 250, "--out", tmp_path)
    rates = []
    for source in pd.read_csv(tmp_path / "sources.csv").to_numpy().T:
        gaps = np.diff(signal.find_peaks(source, height=0.5 * source.max(), distance=50)[0])
        rates += [60 * 250 / gaps.mean()] if gaps.std() < 0.1 * gaps.mean() else []
    assert any(abs(rate - 134) < 2 for rate in rates) and any(abs(rate - 82) < 2 for rate in rates)


def test_blinks_leave_the_eeg(real_data, tmp_path):
    eeg = real_data / "signals/eeg.npy"
    run("ica", eeg, "--rate", 128, "--highpass", 1, "--out", tmp_path)
    kurtosis = pd.read_csv(tmp_path / "components.csv")["kurtosis"]
    run("apply", tmp_path, eeg, "--remove", kurtosis.idxmax(), "--out", tmp_path / "clean")
    before = torchml.HighPass(1, 128)(torch.tensor(np.load(eeg)))[:, 0].numpy()
    blinks, _ = signal.find_peaks(before, height=150, distance=64)
    assert kurtosis.max() > 140 and before[blinks].mean() > 250
    assert np.abs(np.load(tmp_path / "clean/cleaned.npy")[blinks, 0]).mean() < 20


def test_three_microphones(real_data, tmp_path):
    sounds = np.stack([soundfile.read(real_data / f"signals/source{n}.wav")[0] for n in (5, 7, 9)], axis=1)
    paths = [tmp_path / f"{name}.wav" for name in "abc"]
    for path, heard in zip(paths, (sounds @ MIXING.T / 2).T, strict=True):
        soundfile.write(path, heard, 8000)
    run("ica", *paths, "--out", tmp_path)
    found = np.stack([soundfile.read(tmp_path / f"sources_{n}.wav")[0] for n in range(3)], axis=1)
    assert worst_correlation(found, sounds) > 0.999
    run("apply", tmp_path, *paths[::-1], "--out", tmp_path / "again")
    np.testing.assert_array_equal(soundfile.read(tmp_path / "again/sources.wav")[0], found)
