import gc
import html
import weakref

import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import torchml
from tests.harness import assert_same_state
from tests.ica.signals import mixture
from tests.training.learners import Sums

X = mixture("llu", 501)[0] + 1
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}


@pytest.mark.parametrize(("n_rows", "devices"), [(7, 1), (7, 2), (1, 2)])
def test_processes_sum_each_row_once(n_rows, devices):
    model = torchml.fit(Sums(), X[:n_rows], accelerator="cpu", devices=devices)
    torch.testing.assert_close(model.total, 3 * X[:n_rows].sum(0))


@pytest.mark.filterwarnings("ignore")
def test_a_trainer_of_ones_own_counts_steps_and_checkpoints_after_each_update(tmp_path):
    model, saver = Sums(), ModelCheckpoint(tmp_path, every_n_train_steps=1, save_top_k=-1)
    Trainer(max_epochs=-1, callbacks=saver, **QUIET).fit(torchml.Training(model, X))
    saved = torch.load(tmp_path / "epoch=0-step=2.ckpt", weights_only=True)
    torch.testing.assert_close(saved["state_dict"]["_extra_state"]["model"]["0.total"], 2 * X.sum(0))
    torch.testing.assert_close(model.total, 3 * X.sum(0))


def test_mixed_precision_and_inference_mode_do_not_reach_the_sums():
    with torch.inference_mode():
        model = torchml.fit(Sums(), X.clone(), accelerator="cpu", precision="bf16-mixed")
    assert_same_state(model, torchml.fit(Sums(), X, accelerator="cpu"))
    assert not model.total.is_inference()


@pytest.mark.parametrize("watched", [False, True])
def test_a_fit_lets_go_of_its_data_without_a_collection(tmp_path, watched):
    x = np.random.default_rng(0).random((50, 3), np.float32)
    held = weakref.ref(x)
    gc.disable()
    try:
        torchml.fit(torchml.SOM((2, 2), epochs=1), x, **({"log_dir": tmp_path, "validation": x} if watched else {}))
        del x
        assert held() is None
    finally:
        gc.enable()


def test_a_sequential_is_fitted_in_order(tmp_path):
    model = torchml.fit(torch.nn.Sequential(torchml.Whitening(2), torch.nn.Tanh(), torchml.SOM((3, 3))), X)
    assert_same_state(model[2], torchml.fit(torchml.SOM((3, 3)), model[:2](X)))
    torchml.save(model[::2], tmp_path / "both.safetensors")
    assert torchml.load(tmp_path / "both.safetensors").predict(X).equal(model[::2](X).argmin(1))


def test_tensorboard_gets_curves_figures_text_and_settings(tmp_path):
    torchml.fit(torch.nn.Sequential(torchml.FastICA(), Sums()), X, log_dir=tmp_path)
    events = EventAccumulator(str(tmp_path)).Reload()
    assert [event.value for event in events.Scalars("Sums/done")] == [1, 2, 3] and events.Images("FastICA/sources")
    assert html.escape("<b>") in events.Tensors("Sums/note/text_summary")[0].tensor_proto.string_val[0].decode()
    assert b"FastICA.tol" in events.PluginTagToContent("hparams")["_hparams_/session_start_info"]
    assert not list(tmp_path.glob("*.ckpt"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"accelerator": "mps"}, "accelerator"),
        ({"devices": 0}, "devices"),
        ({"resume": "nowhere"}, "no checkpoint"),
        ({"labels": [1]}, "does not use labels"),
        ({"weights": [1]}, "each of the 501 rows"),
        ({"weights": -np.ones(501)}, "row 0"),
    ],
)
def test_bad_arguments_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        torchml.fit(torchml.Whitening(), X, **options)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_a_clear_error():
    with pytest.raises(ValueError, match="no CUDA device"):
        torchml.fit(torchml.SOM(), X, accelerator="cuda")
