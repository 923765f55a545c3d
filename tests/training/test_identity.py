"""A checkpoint serves its own run only."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch import nn

import torchml
from tests.training.learners import Walker
from torchml.data import Data
from torchml.errors import CheckpointError
from torchml.training.identity import fingerprints

pytestmark = pytest.mark.filterwarnings("ignore:the Trainer stopped")
FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 3)), columns=list("abc"))
LABELS = np.arange(3000) % 2


def stages(cutoff=1, slope=1.0, n_steps=3):
    scale = nn.Linear(3, 3, bias=False)
    nn.init.constant_(scale.weight, slope)
    return nn.Sequential(torchml.HighPass(cutoff, 100), scale, Walker(n_steps))


def fit(model=None, data=FRAME, **options):
    return torchml.fit(model or stages(), data, **{"labels": LABELS, "weights": LABELS + 1} | options)


@pytest.fixture(scope="module")
def interrupted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("interrupted")
    fit(log_dir=folder, max_steps=1)
    return folder


def with_one_cell_changed():
    frame = FRAME.copy()
    frame.iloc[1234, 1] += 1e-9
    return frame


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"data": FRAME[["c", "b", "a"]]}, "the columns changed"),
        ({"data": FRAME.to_numpy()[:, ::-1]}, "changed"),
        ({"data": with_one_cell_changed()}, "the data changed"),
        ({"data": FRAME[::-1]}, "the data changed"),
        ({"data": [FRAME[:1000], FRAME[1000:]]}, "the data changed"),
        ({"labels": 1 - LABELS}, "the labels changed"),
        ({"weights": None}, "the weights changed"),
        ({"seed": 1}, "seed was 0, and is now 1"),
        ({"model": stages(cutoff=2)}, "HighPass.cutoff was 1.0, and is now 2.0"),
        ({"model": stages(slope=2)}, "the stages changed"),
        ({"model": stages(n_steps=4)}, "Walker.n_steps was 3"),
        ({"model": stages()[1:]}, "the stages changed"),
    ],
)
def test_any_change_is_refused(interrupted, change, words):
    with pytest.raises(CheckpointError, match=words):
        fit(resume=interrupted, **change)


def test_the_same_run_resumes_in_other_blocks(interrupted):
    assert fit(resume=interrupted, batch_size=100)[-1].place.tolist() == [3, 3, 3]


def digest(items):
    return fingerprints(torchml.Pipeline(Walker()), Data.of_items(items, batch_size=2))["the data"]


@given(st.lists(st.text(max_size=3), max_size=4, min_size=1), st.lists(st.text(max_size=3), max_size=4, min_size=1))
def test_texts_are_told_apart(texts, others):
    assert (digest(texts) == digest(others)) == (texts == others)
    assert digest(["ab", "c"]) != digest(["a", "bc"])


def test_pictures_count_by_content_and_order(tmp_path):
    paths = [tmp_path / f"{shade}.png" for shade in range(3)]
    for shade, path in enumerate(paths):
        Image.new("L", (4, 4), shade).save(path)
    before = digest(paths)
    assert digest(paths[::-1]) != before
    paths[0] = paths[0].rename(tmp_path / "moved.png")
    assert digest(paths) == before
    Image.new("L", (4, 4), 9).save(paths[1])
    assert digest(paths) != before
    assert digest([Image.new("L", (4, 4), 1)]) != digest([Image.new("L", (4, 4), 2)])
    assert digest([torch.zeros(1, 4, 4)]) != digest([torch.ones(1, 4, 4)])


def test_a_damaged_checkpoint_is_named(interrupted, tmp_path):
    (tmp_path / "checkpoint.ckpt").write_bytes((interrupted / "checkpoint.ckpt").read_bytes()[:-9])
    with pytest.raises(CheckpointError, match="damaged"):
        fit(resume=tmp_path)
