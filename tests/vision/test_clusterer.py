import copy
import json

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image, ImageDraw

import torchml
from experiments.images import leaves, spoil
from tests.harness import LearnerContract, assert_same_state
from torchml.vision import clusterer
from torchml.vision.drawn import KINDS, draw_leaf
from torchml.vision.scores import agreement

CLASSES = [kind for kind in KINDS for _ in range(4)]


def drawn(first=0):
    return [draw_leaf(kind, first + n) for n, kind in enumerate(CLASSES)]


class TestImageClusterer(LearnerContract):
    def make(self):
        return torchml.ImageClusterer(len(KINDS))

    def inputs(self):
        return drawn()

    def test_new_pictures_join_their_kind(self):
        assert agreement(CLASSES, self.expected)["accuracy"] == 1
        new = drawn(first=100)
        assert self.model.predict(new).equal(self.expected)
        cosines, known = self.model.similar(self.model.embed(new), 3)
        assert [CLASSES[n] for n in known[:, 0]] == CLASSES and (cosines.diff() <= 0).all()

    def test_forward_takes_a_batch_in_any_precision(self):
        batch = torch.from_numpy(np.stack(self.x[:2])).permute(0, 3, 1, 2).double() / 255
        model = copy.deepcopy(self.model).cpu().double()
        torch.testing.assert_close(model(batch), model.known[:2], atol=0.01, rtol=0)
        assert model.predict(batch).equal(self.expected[:2])

    def test_the_number_of_clusters_is_found(self):
        assert self.fit(self.x, torchml.ImageClusterer()).predict(self.x).equal(self.expected)

    def test_a_warm_start_keeps_the_space(self):
        model = self.fit(self.x[::2], copy.deepcopy(self.model), warm_start=True)
        assert model.metric.equal(self.model.metric) and len(model.names) == len(self.x[::2])

    def test_two_processes_give_the_same_model(self):
        model = self.fit(self.x, accelerator="cpu", devices=2)
        torch.testing.assert_close(
            model.known @ model.known.T, self.model.known @ self.model.known.T, atol=0.02, rtol=0
        )
        assert model.predict(self.x).equal(self.expected)

    def test_reading_resumes_where_it_stopped(self, tmp_path, monkeypatch):
        monkeypatch.setattr(clusterer, "PICTURES_PER_STEP", 6)
        with pytest.warns(UserWarning, match="stopped the fit"):
            self.fit(self.x, log_dir=tmp_path, max_steps=2)
        assert_same_state(self.fit(self.x, resume=tmp_path), self.fit(self.x))

    def test_a_chart_is_unlike_all_leaves(self):
        chart = Image.new("RGB", (200, 150), "white")
        for bar in range(6):
            ImageDraw.Draw(chart).rectangle((20 + 28 * bar, 130 - 17 * bar, 40 + 28 * bar, 135), "steelblue")
        noise = np.random.default_rng(0).random((90, 90, 3))
        placed = self.model.assign([chart, noise, draw_leaf("lobed", 77), self.x[0]])
        assert (placed.cluster < 0).tolist() == (placed.novelty > 1).tolist() == [True, True, False, False]
        assert (placed.unit >= 0).all() and placed.novelty[-1] < 0.01

    def test_one_picture_is_not_a_list(self):
        for single in (self.x[0], np.asarray(self.x[0]), "leaf.png"):
            with pytest.raises(ValueError, match="list of pictures"):
                self.model.predict(single)


@pytest.mark.parametrize("features", ["edges", "paper"])
def test_very_few_or_equal_pictures(features):
    a, b, c = [draw_leaf(kind, 0) for kind in list(KINDS)[:3]]
    for pictures, k, expected in [([a], None, 1), ([a] * 4, None, 1), ([a, b, c], 3, 3), ([a, b] * 3, 2, 2)]:
        model = torchml.fit(torchml.ImageClusterer(k, features), pictures)
        assert model.predict(pictures).unique().tolist() == list(range(expected))
    with pytest.raises(ValueError, match="3 clusters need as many different pictures, and there are 2"):
        torchml.fit(torchml.ImageClusterer(3, features), [a, b] * 3)


def test_stripes_and_noise_part_whatever_their_angle():
    random, (x, y) = np.random.default_rng(0), np.mgrid[:96, :96]
    waves = [np.sin(f * (x * np.cos(a) + y * np.sin(a))) for f in (0.25, 0.8) for a in random.uniform(0, 3, 6)]
    pictures = [
        0.5 + 0.3 * each + 0.02 * random.normal(size=x.shape) for each in [*waves, *random.uniform(-1, 1, (6, 96, 96))]
    ]
    clusters = torchml.fit(torchml.ImageClusterer(3), pictures).predict(pictures)
    assert agreement(np.repeat(range(3), 6), clusters)["accuracy"] == 1


def test_rates_have_their_textbook_definitions():
    scores = agreement([*"aaaabb", "c"], [5, 5, 5, 2, 2, 2, 0])
    assert scores["accuracy"] == pytest.approx(6 / 7)
    assert (scores["fnr"], scores["fpr"]) == pytest.approx((1 / 4 / 3, 1 / 5 / 3))


@pytest.mark.parametrize("name", ["edge", "hf-hub:someone/model", "local-dir:.", None])
def test_features_are_known_names_only(name):
    with pytest.raises(ValueError, match="features must be"):
        torchml.ImageClusterer(features=name)


def test_a_model_file_cannot_claim_a_network_that_it_lacks(tmp_path):
    model = {"class": "ImageClusterer", "arguments": {"features": "resnet152"}}
    metadata = {"format_version": "1", "model": json.dumps(model)}
    safetensors.torch.save_file({"extractor.network.conv1.weight": torch.ones(1)}, tmp_path / "model", metadata)
    with pytest.raises(ValueError, match="lacks weights of resnet152"):
        torchml.load(tmp_path / "model")


def test_a_timm_network_travels_in_the_model_file(tmp_path, monkeypatch):
    timm = pytest.importorskip("timm")
    create, downloads = timm.create_model, []

    def untrained(name, pretrained, **options):
        downloads.append(pretrained)
        return create(name, **options)

    monkeypatch.setattr(timm, "create_model", untrained)
    pictures, random_state = drawn()[::2], torch.get_rng_state()
    model = torchml.fit(torchml.ImageClusterer(2, "test_resnet"), pictures)
    torchml.save(model, tmp_path / "model")
    loaded = torchml.load(tmp_path / "model").train()
    torch.testing.assert_close(loaded.embed(pictures[:1]), model.known[:1], atol=1e-3, rtol=0)
    assert sum(downloads) == 1 and torch.get_rng_state().equal(random_state)
    assert not any(weight.requires_grad for weight in loaded.parameters())


def test_real_leaves(real_data):
    paths, classes = (each[::4] for each in leaves(real_data))
    model = torchml.fit(torchml.ImageClusterer(15), paths)
    clusters = model.place(model.known)[1]
    assert agreement(classes, clusters)["accuracy"] > 0.8
    assert (model.predict(leaves(real_data)[0][2::32]) >= 0).all()
    images, random = [Image.open(path) for path in paths[::7]], np.random.default_rng(0)
    for change in (lambda x: x.rotate(90, expand=True), lambda x: x.reduce(2), lambda x: spoil(x, random)):
        assert (model.predict([change(image) for image in images]) == clusters[::7]).float().mean() >= 0.9


def test_real_leaves_with_resnet(real_data):
    paths, classes = (each[75:375:8] for each in leaves(real_data))
    model = torchml.ImageClusterer(4, "resnet18.a1_in1k")
    try:
        model.extractor.download()
    except ValueError as error:
        pytest.skip(str(error))
    torchml.fit(model, paths, warm_start=True)
    assert agreement(classes, model.place(model.known)[1])["accuracy"] > 0.9
