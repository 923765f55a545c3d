import mne
import numpy as np
import pytest
import torch
from mne_icalabel.iclabel import get_iclabel_features

import torchml
from tests.eeg.recording import BLINKS, NAMES, RATE, made_up, pulses
from torchml.eeg import iclabel
from torchml.eeg.decomposition import Decomposition
from torchml.eeg.kinds import classify
from torchml.eeg.montage import guess_types, is_placed, place_electrodes
from torchml.eeg.scalp import centred, flat_positions

RAW, _ = made_up()


@pytest.fixture(autouse=True)
def _quiet():
    with mne.use_log_level("error"):
        yield


def assert_mne_agrees(ica, recording):
    converted = torchml.to_mne(ica, recording.info)
    x = torch.tensor(recording.get_data(ica.columns)).mT
    np.testing.assert_allclose(converted.get_sources(recording).get_data(), ica(x).mT, atol=1e-7)
    cleaned = converted.apply(recording.copy(), exclude=[0, 2]).get_data(ica.columns)
    sizes = x.flatten(0, -2).std(0)[:, None].numpy()
    np.testing.assert_allclose(cleaned / sizes, ica.remove(x, [0, 2]).mT.numpy() / sizes, atol=1e-7)
    return converted


@pytest.mark.parametrize("n_components", [None, 5])
def test_the_good_channels_are_fitted_and_mne_gets_the_same_model(n_components, tmp_path):
    raw = RAW.copy()
    raw.info["bads"] = ["Cz"]
    ica = torchml.fit(torchml.FastICA(n_components), raw)
    assert ica.columns == [name for name in NAMES if name != "Cz"]
    converted = assert_mne_agrees(ica, raw)
    converted.save(tmp_path / "a-ica.fif")
    np.testing.assert_allclose(
        mne.preprocessing.read_ica(tmp_path / "a-ica.fif").get_components(), converted.get_components()
    )
    assert converted.find_bads_eog(raw, measure="correlation", threshold=0.7)[0] == [0]


def test_an_average_reference_and_epochs():
    epochs = mne.make_fixed_length_epochs(RAW.copy().set_eeg_reference(), 2, preload=True)
    ica = torchml.fit(torchml.FastICA(), epochs)
    assert len(ica.unmixing) == len(NAMES) - 1
    assert_mne_agrees(ica, epochs)


def test_bad_spans_are_left_out_and_keep_their_place():
    raw = RAW.copy().set_annotations(mne.Annotations([10], [5], ["BAD_move"]))
    raw[:3, 10 * RATE : 15 * RATE] = 3 * raw.get_data([5, 6, 7], 10 * RATE, 15 * RATE)
    model = torchml.fit(torchml.Pipeline(torchml.HighPass(1, RATE), torchml.FastICA()), raw)
    assert model[1].left_out == [(10 * RATE, 15 * RATE, "missing")]
    sources = torchml.Sources(model, raw)
    assert sources.data[:].isfinite().all() and sources.sound[:].isnan().sum() == 5 * RATE * len(NAMES)
    torch.testing.assert_close(sources.sound[:].square().nanmean(0), torch.ones(len(NAMES)).double(), atol=1e-3, rtol=0)


@pytest.mark.parametrize("n_components", [None, 2])
def test_volts_do_not_drown_teslas(n_components):
    random = np.random.default_rng(0)
    electric, magnetic = random.laplace(size=(2, 1, 4000))
    noise = 0.1 * random.uniform(-1, 1, size=(6, 4000))
    signals = (np.vstack([electric] * 3 + [magnetic] * 3) + noise) * np.repeat([[1e-5], [3e-13]], 3, axis=0)
    raw = mne.io.RawArray(signals, mne.create_info(6, RATE, ["eeg"] * 3 + ["mag"] * 3))
    model = torchml.fit(torchml.Pipeline(torchml.HighPass(0.1, RATE), torchml.FastICA(n_components)), raw)
    found = torchml.to_mne(model, raw.info).get_sources(raw).get_data()
    np.testing.assert_allclose(found, model[1](torch.tensor(signals.T)).T, atol=1e-6)
    assert np.abs(np.corrcoef(magnetic, found)[0, 1:]).max() > 0.99


def test_channels_are_matched_by_name_and_several_runs_fit_together():
    reordered = RAW.copy().reorder_channels(RAW.ch_names[::-1])
    whitening = torchml.fit(torchml.Whitening(), [RAW, reordered])
    torch.testing.assert_close(whitening.mean, torch.tensor(RAW.get_data("eeg").mean(1)), atol=1e-15, rtol=1e-9)
    assert whitening.read(reordered)[:].equal(whitening.read(RAW)[:])
    with pytest.raises(torchml.InputError, match="Cz"):
        whitening.read(RAW.copy().drop_channels("Cz"))
    with pytest.raises(torchml.InputError, match="no good channel"):
        torchml.fit(torchml.Whitening(), RAW.copy().pick("eog"))


def test_iclabel_gets_the_inputs_that_mne_icalabel_would_give_it():
    raw = RAW.copy().pick("eeg")
    converted = torchml.to_mne(torchml.fit(torchml.FastICA(2), raw), raw.info)
    unmixing = converted.unmixing_matrix_ @ converted.pca_components_[:2]
    positions = flat_positions(np.array([channel["loc"][:3] for channel in raw.info["chs"]]))
    ours = iclabel.features(np.linalg.pinv(unmixing), positions, (unmixing @ raw.get_data(units="uV")).T, RATE)
    for found, expected in zip(ours, get_iclabel_features(raw, converted), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_positions_are_centred_on_their_sphere():
    directions = np.random.default_rng(0).normal(size=(20, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    np.testing.assert_allclose(centred(0.09 * directions + [0, 0.01, 0.04]), 0.09 * directions, atol=1e-12)


@pytest.mark.parametrize(
    ("names", "types", "placed"),
    [
        ("Fp1.,EEG CZ-REF,T3,ECG ECG,hEOG,Resp,X9", "eeg,eeg,eeg,ecg,eog,misc,eeg", 3),
        ("A1,A2,A3,A4,A5,A6,EXG1", "eeg,eeg,eeg,eeg,eeg,eeg,misc", 0),
        ("Fp1-F7,F7-T7,EMG chin", "eeg,eeg,emg", 0),
    ],
)
def test_types_and_positions_come_from_the_names(names, types, placed):
    names = names.split(",")
    raw = mne.io.RawArray(np.zeros((len(names), 9)), mne.create_info(names, RATE, "eeg"))
    guess_types(raw)
    place_electrodes(raw)
    assert raw.ch_names == names and raw.get_channel_types() == types.split(",")
    assert sum(map(is_placed, raw.info["chs"])) == placed


def test_without_positions_flat_noise_is_no_muscle_and_a_trace_of_blinks_is_no_eye():
    random, blinks = np.random.default_rng(0), pulses(BLINKS, 0.08)
    noise, tension = random.laplace(size=(2, len(blinks)))
    hum = np.sin(2 * np.pi * 50 * RAW.times) + 0.2 * blinks
    sources = [100 * blinks + noise[::-1], 5 * noise, np.diff(tension, prepend=0), hum]
    info = mne.create_info(["E1", "E2", "E3", "E4", "VEOG"], RATE, ["eeg"] * 4 + ["eog"])
    raw = mne.io.RawArray(1e-6 * np.array([*sources, blinks]), info)
    ica = torchml.fit(torchml.FastICA(), raw)
    ica.keep(unmixing=ica.whitening.colouring.norm(dim=1).reciprocal().diag())  # each channel is a source
    *kinds, of_hum = classify(Decomposition(ica, raw, ica.columns, ica.evaluate(ica, raw)))["kind"]
    assert kinds == ["eye", "other", "muscle"] and of_hum != "eye"
