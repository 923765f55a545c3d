"""What every learner must do. A test module joins with a subclass named `Test...`."""

import copy
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import torchml
from tests.fake_cuda import deterministic, fake_cuda, fit_on, tf32

FRESH_PROCESS = """
import sys, torch, torchml
folder = sys.argv[1]
model = torchml.load(f"{folder}/model.safetensors")
method, inputs = torch.load(f"{folder}/call.pt", weights_only=False)
torch.save(getattr(model, method)(inputs), f"{folder}/answer.pt")
print(*{name.split(".")[0] for name in sys.modules})
"""


def assert_same_state(model, other):
    torch.testing.assert_close(model.state_dict(), other.state_dict(), rtol=0, atol=0, equal_nan=True)


class LearnerContract:
    """For any learner. Give `make` and `inputs`."""

    method = "predict"  # that answers for the inputs
    tolerance = 1e-3  # between answers that only rounding may separate
    never_imports = ("pytorch_lightning",)  # to load and run a model

    def make(self):
        """A new, unfitted, quick learner."""
        raise NotImplementedError

    def inputs(self):
        """Small training data, the same each time. Numbers are a float32 tensor."""
        raise NotImplementedError

    def options(self):
        """Further keywords of `fit`, such as `labels`."""
        return {}

    def assert_alike(self, answer, expected):
        """Override this where two equally good models may answer differently."""
        answer, expected = (torch.as_tensor(each).cpu().double() for each in (answer, expected))
        torch.testing.assert_close(answer, expected, rtol=self.tolerance, atol=self.tolerance)

    def answer(self, model, inputs):
        return getattr(model, self.method)(inputs)

    def fit(self, inputs, model=None, **options):
        options = {"accelerator": self.device.type} | self.options() | options
        return torchml.fit(self.make() if model is None else model, inputs, **options)

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def _fitted_once(cls, device):
        cls.device = device
        inputs = cls().inputs()
        cls.x = inputs.to(device) if isinstance(inputs, torch.Tensor) else inputs
        cls.model = cls().fit(cls.x)
        cls.expected = cls().answer(cls.model, cls.x)

    def test_the_seed_decides_and_nothing_else_is_touched(self, capfd, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        before = torch.get_rng_state(), np.random.get_state()[1].copy(), random.getstate()
        model, inputs = self.make(), copy.deepcopy(self.x)
        assert self.fit(inputs, model) is model
        assert torch.get_rng_state().equal(before[0])
        assert (np.random.get_state()[1] == before[1]).all() and random.getstate() == before[2]
        assert capfd.readouterr() == ("", "") and not list(tmp_path.iterdir())
        if isinstance(inputs, torch.Tensor):
            assert inputs.equal(self.x)
        if self.device.type == "cpu":
            assert_same_state(model, self.model)

    def test_fitting_again_starts_afresh(self):
        model = self.fit(self.x, copy.deepcopy(self.model))
        self.assert_alike(self.answer(model, self.x), self.expected)

    def test_batch_size_does_not_matter(self):
        model = self.fit(self.x, batch_size=len(self.x) // 3 - 1)
        self.assert_alike(self.answer(model, self.x), self.expected)

    def test_state_dict_loads_into_an_unfitted_instance(self):
        model = self.make()
        model.load_state_dict(self.model.state_dict())
        model.to(self.model.device)
        assert_same_state(model, self.model)
        self.assert_alike(self.answer(model, self.x), self.expected)

    def test_a_saved_model_answers_alike_in_a_fresh_process(self, tmp_path):
        torchml.save(self.model, tmp_path / "model.safetensors")
        assert_same_state(torchml.load(tmp_path / "model.safetensors"), copy.deepcopy(self.model).cpu())
        torch.save((self.method, self.x.cpu() if isinstance(self.x, torch.Tensor) else self.x), tmp_path / "call.pt")
        run = subprocess.run([sys.executable, "-c", FRESH_PROCESS, tmp_path], capture_output=True, text=True)
        assert run.returncode == 0, run.stderr
        assert not set(self.never_imports) & set(run.stdout.split())
        self.assert_alike(torch.load(tmp_path / "answer.pt", weights_only=False), self.expected)

    def test_an_interrupted_fit_resumes_to_the_same_model(self, tmp_path, monkeypatch):
        monkeypatch.setattr(torchml.Pipeline, "views", lambda *_: {})  # drawing is slow
        with pytest.warns(UserWarning, match="stopped the fit"):
            self.fit(self.x, log_dir=tmp_path, max_steps=self.stop_after)
        model = self.fit(self.x, resume=tmp_path)
        self.assert_alike(self.answer(model, self.x), self.expected)

    stop_after = 1  # steps, fewer than the fit takes

    @pytest.mark.skipif(torch.cuda.is_available(), reason="there is a real one")
    def test_on_a_fake_gpu_one_seed_gives_one_model_whatever_torchs_settings(self):
        with fake_cuda(index=1) as device, torch.no_grad():
            x = self.x.to(device) if isinstance(self.x, torch.Tensor) else self.x
            with tf32():
                model = fit_on(device, self.make(), self.x, **self.options())
            with deterministic():
                again = fit_on(device, self.make(), self.x, **self.options())
                answer = self.answer(model, x)
            pipeline = torchml.Pipeline(model)
            pipeline.views(torchml.Training(model, self.x, **self.options()).given.to(device))
            assert {tensor.device for tensor in model.state_dict().values()} == {device}
        assert_same_state(again, model)
        self.assert_alike(answer, self.expected)

    def test_use_before_fitting_says_so(self):
        with pytest.raises(ValueError, match="not fitted"):
            self.answer(self.make(), self.x)

    def test_no_rows_is_an_error_that_keeps_the_model(self):
        model = copy.deepcopy(self.model)
        with pytest.raises(ValueError):
            self.fit(self.x[:0], model)
        assert_same_state(model, self.model)

    def test_weights_are_frozen(self):
        assert not any(parameter.requires_grad for parameter in self.model.parameters())


class NumericContract(LearnerContract):
    """For learners of (samples, features) whose `forward` takes such rows."""

    def test_every_container_gives_the_same_model(self, tmp_path):
        x = self.x.cpu().numpy()
        np.save(tmp_path / "x.npy", x)
        read_only = x.copy()
        read_only.flags.writeable = False
        containers = [
            read_only,
            np.asfortranarray(x),
            x[::-1].copy()[::-1],
            x.astype(">f4"),
            pd.DataFrame(x),
            np.load(tmp_path / "x.npy", mmap_mode="r"),
            DataLoader(TensorDataset(self.x.cpu()), batch_size=97),
        ]
        for container in containers:
            self.assert_alike(self.answer(self.fit(container), self.x.cpu()), self.expected)

    def test_the_model_takes_the_precision_of_the_data(self):
        for data, dtype in [(self.x.double(), torch.float64), ((self.x * 100).short(), torch.float32)]:
            model = self.fit(data)
            assert {t.dtype for t in model.state_dict().values() if t.is_floating_point()} == {dtype}
            assert {t.device for t in model.state_dict().values()} == {self.x.device}
            assert model(data.to(dtype)).dtype == dtype

    @pytest.mark.parametrize("scale", [1e-13, 1e13])
    def test_units_do_not_matter(self, scale):
        answer = self.answer(self.fit(self.x * scale), self.x * scale)
        self.assert_alike(self.in_clean_units(answer, scale, 0), self.expected)

    def test_a_large_offset_does_not_matter(self):
        far = self.x * 1000 + 1e6
        self.assert_alike(self.in_clean_units(self.answer(self.fit(far), far), 1000, 1e6), self.expected)

    def in_clean_units(self, answer, scale, offset):
        """Override this if the answer is in the data's units."""
        return answer

    def test_bad_values_are_named(self):
        for value, word in [(torch.inf, "infinite")] + [(torch.nan, "NaN")] * (not self.model.takes_gaps):
            x = self.x.clone()
            x[7, 0] = value
            with pytest.raises(ValueError, match=f"row 7.*{word}"):
                self.fit(x)

    def test_another_number_of_features_is_an_error(self):
        with pytest.raises(ValueError, match=r"features|series"):
            self.answer(self.model, torch.cat([self.x, self.x], dim=1))

    def rows(self):
        """A few rows for `forward`."""
        return self.x[:6]

    def test_forward_is_pure_and_takes_batch_dimensions(self):
        model, x = copy.deepcopy(self.model), self.rows()
        torch.testing.assert_close(model(x.expand(2, 3, *x.shape))[1, 2], model(x), rtol=1e-4, atol=1e-4)
        assert_same_state(model, self.model)

    def test_forward_is_differentiable(self):
        model = copy.deepcopy(self.model).double()
        assert torch.autograd.gradcheck(model, self.rows().double().requires_grad_(), fast_mode=True)
        model.requires_grad_()(self.rows().double()).square().sum().backward()
        gradients = [parameter.grad for parameter in model.parameters()]  # DDP refuses one that is not used
        assert gradients and all(gradient is not None and gradient.isfinite().all() for gradient in gradients)

    def test_export_and_compile(self):
        x = self.rows()
        torch.testing.assert_close(torch.export.export(self.model, (x,)).module()(x), self.model(x))
        torch.compiler.reset()
        torch.testing.assert_close(torch.compile(self.model, fullgraph=True, backend="aot_eager")(x), self.model(x))

    def test_forward_runs_on_meta_tensors(self):
        assert copy.deepcopy(self.model).to("meta")(self.rows().to("meta")).is_meta

    def test_two_processes_give_the_same_model_or_say_they_cannot(self):
        x = self.x.cpu()
        if self.model.splits:
            self.assert_alike(self.answer(self.fit(x, accelerator="cpu", devices=2), x), self.expected)
        else:
            with pytest.raises(ValueError, match="cannot be split"):
                self.fit(x, accelerator="cpu", devices=2)
