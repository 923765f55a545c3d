"""With a tiny encoder that knows which class each made-up word is of, as a real one knows synonyms."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import torchml
from tests.fake_cuda import fake_cuda
from tests.harness import assert_same_state, fit_on
from tests.text.corpora import topics
from torchml import TextCategorizer
from torchml.cli import main
from torchml.scores import Matching
from torchml.text import encoder

library = pytest.importorskip("sentence_transformers")
tokenizers = pytest.importorskip("tokenizers")

N_WORDS = 200
NAMES = ["weather", "sport", "money", "food"]
TEXTS, LABELS = topics([120, 100, 80], length=2, words=N_WORDS, noise=0)  # too few words are shared to go by


def build(folder, seed=0):
    classes = {f"c{label}w{word}": label for label in range(4) for word in range(N_WORDS)}
    classes |= {name: label for label, name in enumerate(NAMES)} | {"[UNK]": 4}
    numbers = {word: number for number, word in enumerate(classes)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(numbers, "[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    generator = torch.Generator().manual_seed(seed)
    weights = torch.randn(5, 48, generator=generator)[list(classes.values())]
    weights += torch.randn(weights.shape, generator=generator)
    static = library.sentence_transformer.modules.StaticEmbedding(tokenizer, weights)
    library.SentenceTransformer(modules=[static], device="cpu").save(str(folder), create_model_card=False)
    return folder


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return build(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="module")
def model(tiny):
    return torchml.fit(TextCategorizer(3, encoder=tiny), TEXTS)


def test_meanings_sort_what_words_cannot_and_words_give_the_names(model):
    assert Matching.of(LABELS, torchml.fit(TextCategorizer(3), TEXTS).predict(TEXTS)).accuracy < 0.7
    assert (model.predict(TEXTS).numpy() == LABELS).mean() > 0.98
    assert [name[:2] for name in model.names] == ["c0", "c1", "c2"]
    assert model.predict(["money", " ", "sport", None, "c3w1 c3w2"]).tolist() == [2, -1, 1, -1, -1]
    assert model.predict([]).tolist() == []


def test_forward_takes_term_weights_beside_embeddings(model):
    words = model.terms(TEXTS).words
    x = torch.cat([words @ torch.eye(words.shape[1]), model.terms.embed(TEXTS)], dim=1)
    torch.testing.assert_close(model(x).amax(1)[:5], model.assign(TEXTS).score[:5])


def test_names_need_not_be_words_of_the_corpus(tiny):
    model = torchml.fit(TextCategorizer(encoder=tiny, categories=["money", "weather"]), TEXTS)
    assert (model.predict(TEXTS).numpy() == np.array([1, -1, 0])[LABELS]).mean() > 0.95
    with fake_cuda() as device:
        on_gpu = fit_on(device, model.unfitted(), TEXTS)
        assert on_gpu.predict(TEXTS).cpu().equal(model.predict(TEXTS))


def test_texts_that_share_no_word(tiny):
    texts = [f"c{label}w{word}" for label in range(2) for word in range(60)]
    assert (
        torchml.fit(TextCategorizer(2, encoder=tiny), texts).predict(texts).view(2, 60).diff().eq(0).float().mean()
        > 0.9
    )


def test_encoding_resumes_and_no_text_is_encoded_twice(tiny, model, tmp_path, monkeypatch):
    encoded, encode = [], encoder.Encoder._encode
    monkeypatch.setattr(encoder.Encoder, "_encode", lambda *given: encoded.extend(given[2]) or encode(*given))
    with pytest.warns(UserWarning, match="stopped the fit"):
        torchml.fit(TextCategorizer(3, encoder=tiny), TEXTS, log_dir=tmp_path, max_steps=1)
    resumed = torchml.fit(TextCategorizer(3, encoder=tiny), TEXTS, resume=tmp_path)
    resumed.predict(TEXTS)
    assert sorted(text for text in encoded if text != encoder.PROBE) == sorted(set(TEXTS))
    assert_same_state(resumed, model)


def test_a_model_file_names_its_encoder_and_downloads_it_only_when_asked(tiny, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny, "here")
    pd.DataFrame({"text": TEXTS}).to_csv("in.csv", index=False)
    assert main(["text", "in.csv", "--categories", "3", "--encoder", "here", "--out", "run"]) == 0
    assert "would help" not in capsys.readouterr().out
    assert Path("run/model.safetensors").stat().st_size < (tiny / "model.safetensors").stat().st_size

    Path("here").rename("there")
    encoder._network.cache_clear()
    asked, load = [], library.SentenceTransformer
    monkeypatch.setattr(library, "SentenceTransformer", lambda name, **how: asked.append(how) or load(name, **how))
    assert main(["apply", "run", "in.csv", "--out", "new"]) == 1
    assert "--encoder" in capsys.readouterr().err
    assert main(["apply", "run", "in.csv", "--encoder", "there", "--out", "new"]) == 0
    assert pd.read_csv("new/assignments.csv")["cluster"].equals(pd.read_csv("run/assignments.csv")["cluster"])
    assert all(how["local_files_only"] for how in asked)


def test_another_encoder_is_refused(model, tmp_path):
    with pytest.raises(ValueError, match="not the encoder that the model was fitted with"):
        model.fetch_encoder(build(tmp_path, seed=1))


def test_an_encoders_own_code_is_never_run(tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "custom")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Module: ...\n")
    (module,) = json.loads((folder / "modules.json").read_text())
    (folder / "modules.json").write_text(json.dumps([module | {"type": "own.Module"}]))
    with pytest.raises(ValueError, match="cannot get the encoder"):
        torchml.fit(TextCategorizer(3, encoder=folder), TEXTS)
    assert not (tmp_path / "ran").exists()
