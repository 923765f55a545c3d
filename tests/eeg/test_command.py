import json
import shutil
import sys

import mne
import numpy as np
import pandas as pd
import pytest
from scipy import signal

import torchml
from tests.eeg.recording import BLINKS, NAMES, made_up
from torchml.cli import main
from torchml.plots.eeg import Sheet

RAW, BRAIN = made_up()
OFFSETS = np.linspace(-0.02, 0.02, len(NAMES))[:, None] + np.linspace(0, 2e-4, len(RAW.times))
DRIFTING = RAW.copy().apply_function(lambda x: x + OFFSETS, "eeg", channel_wise=False)


@pytest.fixture(autouse=True, scope="module")
def _quiet():
    with mne.use_log_level("error"), pytest.MonkeyPatch.context() as patch:
        patch.setattr(torchml.Pipeline, "views", lambda *_: {})  # drawing is slow
        yield


@pytest.fixture
def _no_sheets(monkeypatch, no_drawing):
    monkeypatch.setattr(Sheet, "draw", lambda *_: torchml.plots.eeg.Image.new("L", (1, 1)))


def run(*arguments):
    assert main(list(map(str, arguments))) == 0


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("eeg")
    DRIFTING.save(folder / "a_raw.fif", fmt="double")
    run("ica", folder / "a_raw.fif", "--repeats", 2, "--out", folder / "run")
    return folder


def test_each_component_has_a_kind_a_stability_and_a_sheet(trained):
    table = pd.read_csv(trained / "run/components.csv")
    assert table["kind"][0] == "eye" and table["stable"][0]
    assert table["kind"].value_counts().to_dict() == {"other": len(NAMES) - 2, "eye": 1, "heart": 1}
    assert len(list(trained.glob("run/sheets/*.png"))) == len(NAMES) and (trained / "run/components.png").exists()
    page = (trained / "run/report.html").read_text()
    assert "sources: 0 (eye); " in page and (trained / "run/artefacts.png").exists()
    assert "Flat channels" not in page and "Noisy channels" not in page
    sources = mne.io.read_raw(trained / "run/sources_raw.fif")
    assert sources.annotations.onset.tolist() == [3, 11]
    filtered = DRIFTING.copy().filter(1, None, l_trans_bandwidth=1)
    theirs = mne.preprocessing.read_ica(trained / "run/model-ica.fif").get_sources(filtered)
    assert np.corrcoef(sources.get_data(0), theirs.get_data(0))[0, 1] > 0.9


def test_cleaning_keeps_the_drift_the_annotations_and_the_other_channels(trained, tmp_path):
    run("apply", trained / "run", trained / "a_raw.fif", "--remove", "Eye, heart", "--out", tmp_path)
    cleaned = mne.io.read_raw(tmp_path / "cleaned_raw.fif")
    assert cleaned.annotations.description.tolist() == ["left", "right"]
    assert (tmp_path / "cleaning.png").exists()
    assert cleaned.get_channel_types() == RAW.get_channel_types()
    np.testing.assert_array_equal(cleaned.get_data(["VEOG", "ECG", "STI"]), RAW.get_data(["VEOG", "ECG", "STI"]))
    before, after = RAW.get_data("eeg") - BRAIN, cleaned.get_data("eeg") - OFFSETS - BRAIN
    assert np.abs(after[0, BLINKS]).mean() < 0.1 * before[0, BLINKS].mean()
    np.testing.assert_allclose(after.mean(1), before.mean(1), atol=1e-6)


@pytest.mark.usefixtures("_no_sheets")
@pytest.mark.parametrize("format", ["edf", "bdf", "vhdr", "set"])
def test_the_other_formats_go_in_and_out(trained, tmp_path, format):
    RAW.copy().drop_channels("STI").export(tmp_path / f"a.{format}")
    run("apply", trained / "run", tmp_path / f"a.{format}", "--remove", "0", "--format", format, "--out", tmp_path)
    cleaned = mne.io.read_raw(tmp_path / f"cleaned.{format}")
    assert cleaned.annotations.onset.tolist() == [3, 11]
    np.testing.assert_allclose(cleaned.get_data("ECG"), RAW.get_data("ECG"), atol=1e-7)
    assert cleaned.get_data("Fp1")[0, BLINKS].mean() < 0.15 * RAW.get_data("Fp1")[0, BLINKS].mean()


@pytest.mark.usefixtures("_no_sheets")
def test_faulty_electrodes_are_named_and_brainvision_keeps_its_bad_spans(tmp_path, capsys):
    faulty = RAW.copy().pick("eeg").set_annotations(mne.Annotations([5], [1], ["BAD_move"]))
    faulty["C3"] = 0
    faulty["P4"] = np.random.default_rng(0).normal(scale=3e-4, size=len(RAW.times))
    faulty.export(tmp_path / "a.vhdr")
    run("ica", tmp_path / "a.vhdr", "--method", "fastica", "--out", tmp_path / "run")
    said = capsys.readouterr().out
    assert "Flat channels: C3." in said and "scalp maps: P4." in said and "--remove eye" in said
    assert pd.read_csv(tmp_path / "run/left_out.csv")[["onset", "duration"]].to_numpy().tolist() == [[5, 1]]


def test_kinds_that_the_user_corrected_are_heeded(trained, tmp_path):
    folder = shutil.copytree(trained / "run", tmp_path / "run")
    table = pd.read_csv(folder / "components.csv")
    table.loc[[4, 5], "kind"] = "Eye", "pop"
    table.to_csv(folder / "components.csv", index=False)
    run("apply", folder, trained / "a_raw.fif", "--remove", "eye,pop,7", "--out", tmp_path / "a")
    (folder / "components.csv").unlink()
    run("apply", folder, trained / "a_raw.fif", "--remove", "eye", "--out", tmp_path / "b")
    assert metrics(tmp_path / "a")["removed"] == [0, 4, 5, 7] and metrics(tmp_path / "b")["removed"] == [0]


@pytest.mark.usefixtures("_no_sheets")
def test_each_subject_gets_its_own_model_even_without_positions_or_in_epochs(tmp_path):
    paths = [tmp_path / "one/eeg_raw.fif", tmp_path / "two/eeg_raw.fif", tmp_path / "two/eeg_epo.fif"]
    unplaced = made_up(1)[0].pick("eeg").set_montage(None).rename_channels({name: f"E{name}" for name in NAMES[2:]})
    for path, recording in zip(paths, [RAW, unplaced, mne.make_fixed_length_epochs(RAW, 4)], strict=True):
        path.parent.mkdir(exist_ok=True)
        recording.save(path)
    run("ica", *paths, "--components", 6, "--ignore", "fp2", "--out", tmp_path / "run")
    subjects = pd.read_csv(tmp_path / "run/subjects.csv")
    assert subjects["subject"].tolist() == ["one_eeg_raw", "two_eeg_raw", "two_eeg_epo"]
    assert subjects["eye"].tolist() == [0, 0, 0]
    run("apply", tmp_path / "run", *paths[1:], "--remove", "eye", "--out", tmp_path / "clean")
    raw = mne.io.read_raw(tmp_path / "clean/eeg_raw/cleaned_raw.fif")
    epochs = mne.read_epochs(tmp_path / "clean/eeg_epo/cleaned_epo.fif")
    assert not raw.info["bads"] and raw.get_data("Fp1").max() < 1e-4 < raw.get_data("Fp2").max()
    assert len(epochs) == 10 and epochs.get_data("Fp1").max() < 1e-4


def test_errors_name_the_cause(trained, tmp_path, capsys):
    (tmp_path / "cut.edf").write_bytes(b"0       nothing")
    RAW.copy().drop_channels("Cz").save(tmp_path / "less_raw.fif")
    RAW.copy().resample(100).save(tmp_path / "slow_raw.fif")
    model, recording = trained / "run", trained / "a_raw.fif"
    for arguments, message in [
        (["ica", tmp_path / "cut.edf"], "MNE cannot read"),
        (["ica", tmp_path / "absent.vhdr"], "No such file"),
        (["ica", recording, "--rate", 500], "drop --rate"),
        (["ica", recording, "--use", "Fp1,Xx"], "no channel 'xx'"),
        (["ica", recording, "--montage", "cap"], "biosemi64"),
        (["ica", recording, "--header", 2], "not a table"),
        (["apply", model, tmp_path / "less_raw.fif"], "lacks ['Cz']"),
        (["apply", model, tmp_path / "slow_raw.fif"], "resample"),
        (["apply", model, recording, "--remove", "eyes"], "eye, heart"),
        (["apply", model, recording, "--remove", "eye", "--format", "edf"], "trigger"),
    ]:
        assert main([*map(str, arguments), "--out", str(tmp_path / "out")]) == 1
        assert message in capsys.readouterr().err.splitlines()[-1] and not (tmp_path / "out").exists()


def test_without_the_extra_one_line_says_what_to_install(trained, tmp_path, capsys, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("torchml") and ".eeg" in name]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.delitem(vars(torchml.files), "read_eeg", raising=False)
    monkeypatch.setitem(sys.modules, "mne", None)
    assert main(["ica", str(trained / "a_raw.fif"), "--out", str(tmp_path)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "[eeg]" in line


@pytest.mark.usefixtures("_no_sheets")
def test_two_commands_take_the_blinks_out_of_a_real_recording(real_data, tmp_path):
    path = real_data / "signals/recordings/motor_64.edf"
    run("ica", path, "--out", tmp_path / "run")
    run("apply", tmp_path / "run", path, "--remove", "eye", "--out", tmp_path / "clean")
    before, after = (
        mne.io.read_raw(each).get_data(["Fp1.", "Oz.."], units="uV")
        for each in (path, tmp_path / "clean/cleaned_raw.fif")
    )
    blinks, _ = signal.find_peaks(before[0], height=200, distance=80)
    assert len(blinks) > 30 and np.abs(after[0, blinks]).mean() < 0.3 * before[0, blinks].mean()
    assert np.corrcoef(before[1], after[1])[0, 1] > 0.98


@pytest.mark.usefixtures("_no_sheets")
def test_a_brainvision_header_is_not_read_as_a_table(real_data, tmp_path):
    run("ica", real_data / "signals/recordings/testbva.vhdr", "--method", "fastica", "--out", tmp_path)
    channels = pd.read_csv(tmp_path / "mixing.csv")["channel"].tolist()
    assert metrics(tmp_path)["rows"] == 2112 and channels[:2] == ["Fp1", "Fp2"] and "Ekg1" not in channels
