import json
from pathlib import Path

import pandas as pd
import pytest

from tests.text.corpora import topics
from torchml.cli import main

TEXTS, LABELS = topics([30, 20, 10])


def run(*arguments):
    assert main(list(map(str, arguments))) == 0
    return pd.read_csv(arguments[-1] / "assignments.csv", keep_default_na=False)


def test_a_table_is_sorted_scored_renamed_and_applied(tmp_path, capsys):
    long = (TEXTS[0] + "\n") * 2000 + TEXTS[-1] * 3000  # only its end tells the class
    table = pd.DataFrame({"note": "=1+1 é", "text": [*TEXTS, "", long], "kind": [*LABELS, 0, 2]})
    table.to_csv(tmp_path / "in.csv", index=False)
    out = tmp_path / "run"
    found = run("text", tmp_path / "in.csv", "--categories", 3, "--label", "kind", "--out", out)
    assert found["cluster"].tolist() == [*LABELS, -1, 2] and (found["note"] == "'=1+1 é").all()
    assert (out / "assignments.csv").read_bytes().startswith(b"\xef\xbb\xbf") and found["text"].str.len().max() < 2**15
    assert "1 with no known word" in capsys.readouterr().out
    assert json.loads((out / "metrics.json").read_text())["macro_f1"] > 0.98

    pd.read_csv(out / "categories.csv").assign(name=["x", "y", "z"]).to_csv(out / "categories.csv", index=False)
    pd.DataFrame({"text": topics([1, 1, 1], seed=1)[0]}).to_json(tmp_path / "new.jsonl", orient="records", lines=True)
    assert run("apply", out, tmp_path / "new.jsonl", "--out", tmp_path / "new")["cluster_name"].tolist() == list("xyz")


def test_a_folder_of_text_files(tmp_path):
    for number, (text, label) in enumerate(zip(TEXTS, LABELS, strict=True)):
        (tmp_path / "in" / str(label)).mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / str(label) / f"{number:02}.txt").write_text(text, "utf-16" if number % 2 else "utf-8")
    found = run("text", tmp_path / "in", "--categories", 3, "--label", "folder", "--out", tmp_path / "run")
    assert found["cluster"].tolist() == LABELS.tolist()


@pytest.mark.parametrize(
    ("options", "words"),
    [("--categories 99", "documents"), ("--column body", "body"), ("--language elvish", "english")],
)
def test_bad_options_end_in_one_line(tmp_path, capsys, options, words):
    pd.DataFrame({"text": TEXTS}).to_csv(tmp_path / "in.csv", index=False)
    assert main(["text", str(tmp_path / "in.csv"), "--out", str(tmp_path / "run"), *options.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line


def test_own_categories_from_an_option_a_file_or_examples(shell):
    table = pd.read_csv("texts.csv")
    table.assign(told=table["topic"].where(table.index % 8 == 0)).to_csv("told.csv", index=False)
    Path("names.csv").write_text('name,keywords\nweather,"rain, fog"\nsport,goal\ncooking,oven\n')
    for options in ["--categories 'weather=rain fog,sport=goal,cooking=oven'", "--names names.csv", "--examples told"]:
        shell.succeeds(f"text told.csv {options} --label topic --out run --overwrite")
        assert pd.read_csv("run/assignments.csv")["cluster_name"].equals(table["topic"])
    shell.succeeds("apply run texts.csv --out new")
    assert pd.read_csv("new/assignments.csv")["cluster_name"].equals(table["topic"])

    Path("lines.txt").write_text("\n".join(table["text"]))
    shell.succeeds("apply run lines.txt --out lines")
    assert pd.read_csv("lines/assignments.csv")["cluster_name"].equals(table["topic"])

    shell.succeeds("text texts.csv --categories sport=rain、weather=goal,cooking=oven --label topic --out swapped")
    assert json.loads(Path("swapped/metrics.json").read_text())["accuracy"] == (table["topic"] == "cooking").mean()
    assert "several names" in shell.fails("text texts.csv --categories five")
    assert "seed words" in shell.fails("text texts.csv --categories tin,lead")


def test_messages_on_lines_are_sorted_and_joined_by_renaming(shell, capsys):
    Path("messages.txt").write_text("\n".join(pd.read_csv("texts.csv")["text"]))
    shell.succeeds("text messages.txt --categories 3 --out run")
    assert "an encoder would help" in capsys.readouterr().out
    pd.read_csv("run/categories.csv").assign(name=["Sport", "Food", "Sport"]).to_csv("run/categories.csv", index=False)
    shell.succeeds("apply run messages.txt --out new")
    metrics = json.loads(Path("new/metrics.json").read_text())
    assert (metrics["names"], metrics["sizes"]) == (["Sport", "Food"], [32, 16])
