import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import cosine_similarity, normalize, one_hot

import torchml
from tests.text.corpora import topics
from torchml import TextCategorizer, reports
from torchml.scores import Matching
from torchml.text import reduction, stability
from torchml.text.mixture import Words, cosines_without_self
from torchml.text.terms import Terms


def words_of(texts):
    return Terms("none", "tf-idf").start(texts).words


@given(st.integers(0, 1000))
def test_the_evidence_of_words_leaves_each_document_out_exactly(seed):
    x = words_of(topics([6, 5, 4], seed, length=8, words=6)[0])
    dense = (x @ torch.eye(x.shape[1])).double()
    groups = torch.randperm(15, generator=torch.Generator().manual_seed(seed)) % 3
    evidence = Words(x).evidence(one_hot(groups).float())
    corpus = dense.sum(0) / dense.sum()
    for row, group in np.ndindex(15, 3):
        members = dense[groups == group]
        counts = members.sum(0) + Words(x).smoothing * members.sum() * corpus
        if groups[row] == group:
            counts -= dense[row]
        assert abs(evidence[row, group] - dense[row] @ (counts / counts.sum() / corpus).log()) < 1e-4


@given(st.integers(0, 1000))
def test_the_evidence_of_meanings_leaves_each_document_out_exactly(seed):
    generator = torch.Generator().manual_seed(seed)
    x = normalize(torch.randn(12, 9, generator=generator) + 1)
    members = torch.randn(12, 3, generator=generator).softmax(1)
    others = (members.T @ x) - members[:, :, None] * x[:, None]
    torch.testing.assert_close(cosines_without_self(x, members), cosine_similarity(x[:, None], others, dim=-1))


def test_a_small_class_takes_the_place_of_half_a_large_one():
    texts, labels = topics([200, 60, 50, 12])
    classes = torch.tensor(labels)
    halved = classes.where((classes > 0) | (torch.arange(len(classes)) < 100), 4)
    groups = one_hot(halved).float()
    swallowed = one_hot(torch.tensor([0, 1, 2, 2, 3])[halved]).float()
    x, right = words_of(texts), one_hot(classes).float()
    assert Matching.of(labels, reduction.rescue_small(x, swallowed, groups).argmax(1)).accuracy == 1
    assert reduction.rescue_small(x, right, groups).equal(right)


def test_two_related_subjects_are_not_taken_for_halves():
    texts, labels = topics([120, 60, 60, 8], noise=0.2)
    classes = torch.tensor(labels)
    classes[:60] = 4
    for row in range(120):  # the two have a third of their words to themselves
        words = texts[row].split()
        texts[row] = " ".join(word + "x" if row < 60 and word[-1] in "012" else word for word in words)
    members = one_hot(torch.tensor([0, 1, 2, 2, 3])[classes]).float()
    assert reduction.rescue_small(words_of(texts), members, one_hot(classes).float()).equal(members)


@pytest.mark.parametrize("k", [3, 6, 36])
def test_the_suggested_number_of_categories(k, monkeypatch):
    monkeypatch.setattr(stability, "SPLITS", 1)
    model = torchml.fit(TextCategorizer(), topics([30] * k, words=15)[0])
    assert len(model.names) == k and stability.is_clear(model.stability)


def test_noise_has_no_clear_number_and_low_scores(monkeypatch):
    monkeypatch.setattr(stability, "SPLITS", 1)
    texts, _ = topics([400], noise=1, length=6)
    model = torchml.fit(TextCategorizer(), texts)
    report = reports.text_report(model, texts)
    assert "no clear number" in str(report) and report.metrics["categories"] <= 10
    clear, _ = topics([100] * len(model.names))
    assert torchml.fit(TextCategorizer(len(model.names)), clear).assign(clear).score.mean() > 0.95
    assert report.metrics["mean_score"] < 0.9
