"""Left-out measures, and what TensorBoard gets."""

import pytest
import torch
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

import torchml
from tests.ica.signals import mixture
from tests.training.learners import Sums, Walker

X = torch.zeros(20, 2)
LEFT_OUT = torch.full((5, 2), 4.0)


def curve(folder, tag):
    return [event.value for event in EventAccumulator(str(folder)).Reload().Scalars(tag)]


def test_each_learner_logs_its_own_left_out_measures(tmp_path):
    torchml.fit(nn.Sequential(Walker(2), Walker(5)), X, validation=(LEFT_OUT, [7] * 5), log_dir=tmp_path)
    assert curve(tmp_path, "Walker/val_distance")[:2] == [3, 2]
    assert curve(tmp_path, "Walker_2/val_distance")[:5] == [3, 2, 1, 0, 1]
    assert set(curve(tmp_path, "Walker_2/val_label")) == {7}
    assert curve(tmp_path, "Walker_2/place") == [1, 2, 3, 4, 5]


def test_measures_can_be_taken_less_often(tmp_path):
    torchml.fit(Walker(7), X, validation=LEFT_OUT, log_dir=tmp_path, val_check_interval=3)
    assert curve(tmp_path, "Walker/val_distance") == [1, 2, 3]  # after steps 3 and 6, and at the end


@pytest.mark.filterwarnings("error::UserWarning:torchml")
@pytest.mark.parametrize("devices", [1, 2])
@pytest.mark.parametrize("monitor", ["val_distance", "Walker/val_distance"])
def test_lightnings_callbacks_see_them(tmp_path, devices, monitor):
    best = ModelCheckpoint(tmp_path, monitor=monitor)
    options = {"validation": LEFT_OUT, "accelerator": "cpu", "devices": devices}
    rows = torch.rand(20, 2, generator=torch.Generator().manual_seed(0))
    model = nn.Sequential(torchml.Whitening(), nn.Threshold(torch.inf, 4), Walker())
    torchml.fit(model, rows, callbacks=[EarlyStopping(monitor, patience=2), best], **options)
    assert model[2].place.tolist() == [6, 6] and best.best_model_score == 0
    saved = torch.load(best.best_model_path)["state_dict"]["_extra_state"]["model"]
    assert saved["2.place"].tolist() == [4, 4]


MIXED = mixture("lleu", 600)[0]


def stopped_early(model, measure, **options):
    stopper = EarlyStopping(measure, min_delta=9, patience=1)  # at the second step
    options |= {"validation": MIXED[:100], "accelerator": "cpu", "callbacks": stopper}
    return torchml.fit(model, MIXED, **options)


@pytest.mark.filterwarnings("error::UserWarning:torchml")
@pytest.mark.parametrize("make", [torchml.NaturalGradientICA, torchml.AdaptiveICA, torchml.FastICA, torchml.LMICA])
def test_an_ica_that_is_stopped_early_has_scaled_and_ordered_sources(make):
    ica = stopped_early(make(), "val_contrast")
    torch.testing.assert_close(ica(MIXED).std(0, correction=0), torch.ones(4), atol=1e-4, rtol=0)
    sizes = ica.mixing.norm(dim=0).tolist()
    assert sizes == sorted(sizes, reverse=True) and not ica.converged


@pytest.mark.parametrize("devices", [1, 2])
def test_a_map_that_is_stopped_early_has_its_clusters_and_anomalies(devices):
    model = stopped_early(torchml.TableMap((4, 4), 3), "val_quantization_error", devices=devices)
    found = model.assign(MIXED)
    assert found.cluster.unique().tolist() == [0, 1, 2] and 0.5 < found.anomaly.median() < 2


def test_the_best_checkpoint_becomes_a_whole_model(tmp_path):
    best = ModelCheckpoint(tmp_path, monitor="val_quantization_error", mode="max")  # an early step
    torchml.fit(torchml.TableMap((4, 4), 3, epochs=4), MIXED, validation=MIXED[:100], callbacks=best)
    model = torchml.TableMap((4, 4), 3, epochs=4)
    torchml.Training.load_from_checkpoint(best.best_model_path, model=model, data=MIXED).wrap_up()
    assert torchml.measure(model, MIXED[:100])["quantization_error"] == pytest.approx(best.best_model_score.item())
    assert len(model.cluster_names) == 3


def test_feature_maps_are_measured_as_their_rows():
    maps = MIXED.view(20, 5, 6, 4).movedim(-1, 1)
    som = torchml.fit(torchml.SOM((3, 3), epochs=2), maps, dim=1, validation=maps)
    assert torchml.measure(som, maps, dim=1) == pytest.approx(torchml.measure(som, MIXED))


def test_a_fault_in_the_left_out_rows_is_said_to_be_there():
    with pytest.raises(torchml.InputError, match="in the validation data, row 0"):
        torchml.fit(Walker(), X, validation=LEFT_OUT * torch.inf)


def test_validation_that_nothing_would_measure_is_an_error():
    with pytest.raises(torchml.InputError, match="no measures"):
        torchml.fit(Sums(), X, validation=X)


@pytest.mark.filterwarnings("ignore:the Trainer stopped")
def test_two_runs_never_share_a_curve_and_a_resumed_run_keeps_its_own(tmp_path):
    torchml.fit(Walker(2), X, log_dir=tmp_path)
    torchml.fit(Walker(4), X, log_dir=tmp_path, max_steps=1)
    torchml.fit(Walker(4), X, log_dir=tmp_path, resume=True)
    assert curve(tmp_path, "Walker/place") == [1, 2]
    assert curve(tmp_path / "run-2", "Walker/place") == [1, 2, 3, 4]


def test_a_misspelt_argument_is_named():
    with pytest.raises(TypeError, match="did you mean 'warm_start'"):
        torchml.fit(Sums(), X, warmstart=True)


def test_the_progress_bar_has_a_length_when_the_learner_knows_it(capsys):
    torchml.fit(nn.Sequential(Walker(3), Sums()), X, enable_progress_bar=True, max_steps=99)
    shown = capsys.readouterr().err
    assert "Walker:   0%" in shown and "Sums: 0 steps" in shown
