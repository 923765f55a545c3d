import pandas as pd
import pytest

import torchml
from tests.text.corpora import macro_f1
from torchml import TextCategorizer, reports


def read(real_data, name):
    return pd.read_csv(real_data / "text" / f"{name}.csv.gz", keep_default_na=False)


@pytest.mark.parametrize(
    ("name", "target"), [("bbc_news", 0.955), ("crime_oldbailey_5class", 0.97), ("reuters_r8", 0.45), ("tweet", 0.65)]
)
def test_macro_f1(real_data, name, target):
    frame = read(real_data, name)
    model = torchml.fit(TextCategorizer(frame["label"].nunique()), frame["text"])
    assert macro_f1(frame["label"], model.predict(frame["text"])) >= target


def test_close_classes_stay_apart(real_data):
    frame = read(real_data, "20newsgroups")
    frame = frame[frame["label"].str.startswith(("comp.sys", "rec.sport", "sci.med"))]
    assert macro_f1(frame["label"], torchml.fit(TextCategorizer(5), frame["text"]).predict(frame["text"])) >= 0.85


def test_the_bbcs_sections_from_their_names(real_data):
    frame = read(real_data, "bbc_news")
    model = torchml.fit(TextCategorizer(categories=sorted(set(frame["label"]))), frame["text"])
    assert reports.text_report(model, frame["text"], frame["label"]).metrics["accuracy"] >= 0.9


def test_headlines_get_a_sensible_number_and_modest_scores(real_data):
    frame = read(real_data, "bbc_news")
    headlines = frame["text"].str.partition("\n")[0]
    report = reports.text_report(torchml.fit(TextCategorizer(), headlines), headlines, frame["label"])
    assert 3 <= report.metrics["categories"] <= 10 and "no clear number" in str(report) and "encoder" in str(report)
    table = report.tables["assignments.csv"]
    clusters = report.tables["scores.csv"].set_index("class")["cluster"].fillna(-2)
    right, is_high = table["cluster"] == frame["label"].map(clusters), table["score"] > table["score"].median()
    assert (table["score"] >= 0.99).mean() < 0.1 and right[is_high].mean() > right[~is_high].mean() + 0.1
