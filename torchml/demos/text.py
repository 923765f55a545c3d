"""Categories of invented, model-written crime briefs."""

from importlib.resources import files
from pathlib import Path

from torchml.cli.run import Run
from torchml.cli.text import command

BRIEFS = "model_written_briefs.csv"


def demo(folder: Path) -> str:
    (folder / BRIEFS).write_bytes((files("torchml.demos") / BRIEFS).read_bytes())
    found = command(folder / BRIEFS, Run(folder / "text"), categories="5")
    return f"ICA sorted {found['documents']} invented, model-written crime briefs into: {'; '.join(found['names'])}."
