"""A program written against the manual of version 0.1.0 keeps working."""

import json

import pytest
import torch

from tests.released.cases import FILES

ROOT = FILES.parents[2]
EXAMPLES = json.loads((FILES / "examples.json").read_text("utf-8"))


@pytest.mark.filterwarnings("ignore:::pytorch_lightning")
@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_still_run(page, tmp_path, monkeypatch):
    manual = "\n".join(path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    examples = ["\n".join(lines) for lines in EXAMPLES[page]]
    while examples and f"```python\n{examples[-1]}\n```" in manual:
        examples.pop()  # the earlier ones stay, for the names that they define
    if not examples:
        pytest.skip("today's manual has the same examples, and test_docs.py runs them")
    monkeypatch.chdir(tmp_path)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        exec("\n".join(examples), {"__name__": "example"})
