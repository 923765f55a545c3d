import copy
import unicodedata

import numpy as np
import pandas as pd
import pytest
import torch

import torchml
from tests.harness import LearnerContract
from tests.text.corpora import SPORT, briefs, topics
from torchml import TextCategorizer, reports
from torchml.text.lsi import singular_directions
from torchml.text.terms import Terms

BRIEFS = briefs()["text"].tolist()


class TestTextCategorizer(LearnerContract):
    def make(self):
        return TextCategorizer(3)

    def inputs(self):
        return topics([50, 30, 20])[0]


def test_embeddings_in_place_of_texts():
    generator = torch.Generator().manual_seed(0)
    centres = 2 * torch.randn(3, 24, generator=generator).repeat_interleave(torch.tensor([50, 30, 20]), 0)
    x = centres + torch.randn(100, 24, generator=generator)
    model = torchml.fit(TextCategorizer(3), x.numpy())
    assert model.predict(x).tolist() == [0] * 50 + [1] * 30 + [2] * 20
    assert model(x.view(2, 50, 24)).argmax(-1).flatten().equal(model.predict(x))
    assert model.keywords() == [{}] * 3
    with pytest.raises(ValueError, match="fitted on embeddings"):
        model.predict(["rain"])


@pytest.fixture(scope="module")
def crime():
    return torchml.fit(TextCategorizer(5), BRIEFS)


def words_of(texts, language="auto"):
    terms = Terms(language, "tf-idf")
    terms.start(texts * 3)
    return set(terms.vocabulary.words)


@pytest.mark.parametrize("method", ["fastica", "natural-gradient"])
@pytest.mark.parametrize("seed", range(2))
def test_unequal_classes_are_found_and_numbered_by_size(method, seed):
    texts, labels = topics([200, 80, 40, 15], seed)
    assert (torchml.fit(TextCategorizer(4, method), texts, seed=seed).predict(texts).numpy() == labels).mean() > 0.98


@pytest.mark.filterwarnings("ignore:.*did not converge")
def test_the_papers_recipe_is_a_softmax_of_white_sources_with_positive_skew():
    texts, _ = topics([60] * 4)
    model = torchml.fit(TextCategorizer(4, recipe="paper"), texts)
    x = model.terms(texts).words @ torch.eye(model.n_features)
    sources = x @ model.classifier.weights + model.classifier.bias
    torch.testing.assert_close(sources.T.cov(correction=0), torch.eye(4), atol=1e-3, rtol=0)
    torch.testing.assert_close(model(x), sources.softmax(1) @ model.classifier.membership)
    assert (sources.pow(3).mean(0) > 0).all()


def test_the_truncated_svd_spans_the_exact_one():
    x = Terms("none", "tf-idf").start(topics([40] * 4)[0]).words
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
    assert first.classifier.weights.equal(second.classifier.weights)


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


def test_a_warm_start_keeps_numbers_and_names():
    texts, labels = topics([60, 40, 20])
    model = torchml.fit(TextCategorizer(3), texts)
    model.names = ["a", "b", "c"]
    torchml.fit(model, topics([10, 40, 90], seed=1)[0], warm_start=True)
    assert model.names == ["a", "b", "c"] and (model.predict(texts).numpy() == labels).mean() > 0.95


def test_the_papers_recipe_cannot_be_warm_started():
    model = torchml.fit(TextCategorizer(5, recipe="paper"), BRIEFS)
    with pytest.raises(ValueError, match="warm_start"):
        torchml.fit(model, BRIEFS, warm_start=True)


def test_categories_with_one_name_become_one(crime, tmp_path):
    model, before = copy.deepcopy(crime), crime.predict(BRIEFS)
    model.names = ["Sport", "a", "sport ", "b", "Sport"]
    torchml.save(model, tmp_path / "model")
    model = torchml.load(tmp_path / "model")
    found = model.assign(BRIEFS)
    assert model.names == ["Sport", "a", "b"] and len(model.keywords()) == 3
    assert found.category.equal(torch.tensor([0, 1, 0, 2, 0])[before]) and (found.runner_up != found.category).all()
    x = crime.terms(BRIEFS).words @ torch.eye(crime.n_features)
    torch.testing.assert_close(model(x)[:, 0], crime(x)[:, [0, 2, 4]].sum(1))
    assert torchml.fit(model, BRIEFS, warm_start=True).predict(BRIEFS).equal(found.category)

    model.names = ["all"] * 3
    found = model.assign(BRIEFS)
    assert (found.category == 0).all() and (found.runner_up == -1).all() and (found.score > 0.999).all()


@pytest.mark.parametrize(
    "subjects",
    [
        ["世界杯 锦标赛 守门员 俱乐部", "证券公司 交易所 人民币 房地产"],
        ["ฟุตบอล นักกีฬา แข่งขัน ประตู", "ธนาคาร ดอกเบี้ย เศรษฐกิจ ลงทุน"],
    ],
    ids=["chinese", "thai"],
)
def test_scripts_without_spaces_get_whole_words_and_true_messages(subjects):
    random, words = np.random.default_rng(0), [subject.split() for subject in subjects]
    texts = ["".join(random.choice(own, 5)) for own in words for _ in range(40)]
    model = torchml.fit(TextCategorizer(2), texts)
    found = model.predict([texts[0], texts[-1]]).tolist()
    for category, own in zip(found, words, strict=True):
        assert set(model.names[category].split(", ")) <= set(own)
    summary = str(reports.text_report(model, texts))
    assert "english" not in summary.lower() and "no spaces" in summary and "multilingual" in summary


def test_a_report_of_embeddings_asks_for_texts():
    with pytest.raises(torchml.InputError, match="needs the documents' texts"):
        torchml.reports.text_report(torchml.TextCategorizer(2), torch.rand(9, 4))
