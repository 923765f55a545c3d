import unicodedata

import numpy as np
import pandas as pd
import pytest
import torch

import torchml
from tests.harness import LearnerContract
from tests.text.corpora import SPORT, briefs, macro_f1, topics
from torchml import TextCategorizer
from torchml.text.documents import Terms
from torchml.text.lsi import singular_directions

BRIEFS = briefs()["text"].tolist()


class TestTextCategorizer(LearnerContract):
    def make(self):
        return TextCategorizer(3)

    def inputs(self):
        return topics([50, 30, 20])[0]


class TestOnEmbeddings(TestTextCategorizer):
    def inputs(self):
        generator = torch.Generator().manual_seed(0)
        centres = 2 * torch.randn(3, 24, generator=generator).repeat_interleave(torch.tensor([50, 30, 20]), 0)
        return centres + torch.randn(100, 24, generator=generator)

    def test_the_groups_are_found(self):
        assert self.expected.tolist() == [0] * 50 + [1] * 30 + [2] * 20


@pytest.fixture(scope="module")
def crime():
    return torchml.fit(TextCategorizer(5), BRIEFS)


def words_of(texts, language="auto"):
    terms = Terms(language, "tf-idf")
    terms.start(texts * 3)
    return set(terms.vocabulary.words)


@pytest.mark.parametrize("method", ["fastica", "natural-gradient"])
@pytest.mark.parametrize("seed", range(3))
def test_unequal_classes_are_found_and_numbered_by_size(method, seed):
    texts, labels = topics([200, 80, 40, 15], seed)
    assert (torchml.fit(TextCategorizer(4, method), texts, seed=seed).predict(texts).numpy() == labels).mean() > 0.98


@pytest.mark.filterwarnings("ignore:.*did not converge")
def test_the_papers_recipe_is_a_softmax_of_white_sources_with_positive_skew():
    texts, _ = topics([60] * 4)
    model = torchml.fit(TextCategorizer(4, recipe="paper"), texts)
    x = model.terms(texts)[0] @ torch.eye(model.n_features)
    sources = x @ model.weights + model.bias
    torch.testing.assert_close(sources.T.cov(correction=0), torch.eye(4), atol=1e-3, rtol=0)
    torch.testing.assert_close(model(x), sources.softmax(1))
    assert (sources.pow(3).mean(0) > 0).all()


@pytest.mark.parametrize("k", [3, 6])
def test_the_suggested_number_of_categories(k):
    assert len(torchml.fit(TextCategorizer(), topics([50] * k)[0]).names) == k


def test_the_truncated_svd_spans_the_exact_one():
    x, _ = Terms("none", "tf-idf").start(topics([40] * 4)[0])
    found = singular_directions(x, 4, torch.Generator().manual_seed(0))
    exact = torch.linalg.svd(x @ torch.eye(x.shape[1])).Vh[:4]
    assert torch.linalg.svdvals(exact @ torch.nn.functional.normalize(found, dim=0)).min() > 0.99


def test_documents_without_known_words_keep_their_rows(crime):
    empty = ["", None, float("nan"), "the and of", "zzyzx qwfp"]
    assert crime.predict([*empty, BRIEFS[0]]).tolist() == [-1] * 5 + crime.predict(BRIEFS[:1]).tolist()
    model = torchml.fit(TextCategorizer(5), pd.Series(BRIEFS + empty[:4] * 5))
    assert "nan" not in model.vocabulary.words and model.predict(BRIEFS).equal(crime.predict(BRIEFS))


def test_sport_is_mostly_unassigned_by_a_model_of_crime(crime):
    assert (crime.predict(SPORT) < 0).sum() >= 4 and (crime.predict(BRIEFS) >= 0).all()


def test_too_few_documents():
    five = ["rain wind", "goal match", "bank loan", "vote party", "film actor"]
    assert sorted(torchml.fit(TextCategorizer(5), five).predict(five).tolist()) == list(range(5))
    with pytest.raises(ValueError, match="at least 5 documents"):
        torchml.fit(TextCategorizer(5), five[:3] * 10)


def test_words_stay_whole_in_any_script_and_form():
    composed = ["été Müller"]
    assert words_of(composed, "none") == words_of([unicodedata.normalize("NFD", composed[0])], "none")
    assert words_of(composed, "none") == {"été", "müller"}
    assert words_of(["किताब विद्यालय"], "none") == {"किताब", "विद्यालय"}
    assert {"東京", "天気"} <= words_of(["東京の天気は晴れです"])


def test_the_unicode_form_does_not_sway_a_fit():
    texts = [*BRIEFS, "A été fire at the mill", "Éric took the car"]
    first, second = (
        torchml.fit(TextCategorizer(5), [unicodedata.normalize(f, t) for t in texts]) for f in ("NFC", "NFD")
    )
    assert first.weights.equal(second.weights)


def test_stop_words_are_function_words_only():
    assert words_of(["The fire and the bill of interest"]) == {"fire", "bill", "interest"}


def test_keywords_are_real_words(crime):
    written = set(" ".join(BRIEFS).lower().replace(",", " ").replace(".", " ").split())
    assert all(len(words) == 10 and set(words) <= written for words in crime.keywords())


def test_repeats_share_a_category_and_are_shown_once(crime):
    texts = BRIEFS + BRIEFS * 2
    found = torchml.fit(TextCategorizer(5), texts).assign(texts)
    assert (found.category.view(3, -1) == crime.predict(BRIEFS)).all()
    assert len({texts[row] for row in found.typical(texts, 0)}) == 3
    assert (found.score >= found.runner_up_score).all() and (found.category != found.runner_up).all()


def test_labels_never_enter_the_fit(crime):
    model = torchml.fit(TextCategorizer(5), BRIEFS, labels=np.arange(len(BRIEFS)) % 5)
    assert model.weights.equal(crime.weights)


def test_a_warm_start_keeps_numbers_and_names():
    texts, labels = topics([60, 40, 20])
    model = torchml.fit(TextCategorizer(3), texts)
    model.names = ["a", "b", "c"]
    torchml.fit(model, topics([10, 40, 90], seed=1)[0], warm_start=True)
    assert model.names == ["a", "b", "c"] and (model.predict(texts).numpy() == labels).mean() > 0.95


@pytest.mark.parametrize(
    ("name", "target"), [("bbc_news", 0.96), ("crime_oldbailey_5class", 0.87)], ids=["bbc", "old-bailey"]
)
def test_public_corpora(real_data, name, target):
    frame = pd.read_csv(real_data / "text" / f"{name}.csv.gz")
    fits = (torchml.fit(TextCategorizer(5), frame["text"], seed=seed) for seed in range(5))
    assert np.mean([macro_f1(frame["label"], model.predict(frame["text"])) for model in fits]) >= target
