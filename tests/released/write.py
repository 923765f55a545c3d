"""Writes the folder 0.1.0. It was run once, with that version importable, and its files never change.

To guard a later release, give `cases.FILES` another folder and run `python -m tests.released.write`.
"""

import json
import os
import re
import shutil
import signal
import warnings
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from pytorch_lightning import Callback

import torchml
from tests.released.cases import CHECKPOINTS, COMMANDS, FILES, INPUTS, INTERRUPTED, MODELS
from torchml.cli import main
from torchml.cli.run import Run
from torchml.vision.drawn import draw_leaf

TOPICS = {
    "weather": "rain wind storm cloud frost thunder snow fog",
    "sport": "goal match striker coach league referee stadium penalty",
    "cooking": "butter flour oven onion garlic recipe pepper sauce",
}


def write_inputs():
    random = np.random.default_rng(0)
    INPUTS.mkdir(parents=True)

    sources = np.column_stack([random.laplace(size=(500, 3)) ** 3 / 10, random.laplace(size=500)])
    signals = (sources @ (np.eye(4) + random.uniform(0, 0.6, (4, 4)))).round(3)
    np.save(INPUTS / "signals.npy", signals.astype(np.float32))
    pd.DataFrame(signals, columns=["north", "east", "south", "west"]).to_csv(INPUTS / "signals.csv", index=False)

    kinds = random.integers(3, size=60)
    centres = np.array([[10, 200, 1], [20, 260, 1], [30, 140, 1]])
    table = pd.DataFrame(centres[kinds] + random.normal(size=(60, 3)) * [2, 12, 0.3], columns=["a", "b", "c"]).round(2)
    table.iloc[[2, 11, 40], 1] = np.nan
    table.assign(kind=np.array(["low", "middle", "high"])[kinds]).to_csv(INPUTS / "table.csv", index=False)

    chaos = [0.3]  # the logistic map, which a linear model cannot follow, so that the forecasters keep maps
    while len(chaos) < 240:
        chaos.append(3.8 * chaos[-1] * (1 - chaos[-1]))
    season = np.sin(np.arange(240) * np.pi / 6)
    series = pd.DataFrame({"month": pd.date_range("2000-01-01", periods=240, freq="MS")})
    series["sales"] = (50 + 20 * np.array(chaos) + 0.3 * season + random.normal(0, 0.1, 240)).round(2)
    series["visits"] = (200 + 30 * season + np.arange(240) / 10 + random.normal(0, 2, 240)).round(1)
    series.to_csv(INPUTS / "series.csv", index=False)

    topics = np.repeat(list(TOPICS), [20, 16, 12])
    texts = [" and ".join(random.choice(TOPICS[topic].split(), 5)) for topic in topics]
    pd.DataFrame({"text": texts, "topic": topics}).to_csv(INPUTS / "texts.csv", index=False)

    for kind, n_pictures in [("lobed", 5), ("narrow", 3)]:
        (INPUTS / "pictures" / kind).mkdir(parents=True)
        for seed in range(n_pictures):
            draw_leaf(kind, seed, side=64).save(INPUTS / "pictures" / kind / f"{seed}.png")


def write_models():
    (FILES / "models").mkdir()
    answers = {}
    for name, case in MODELS.items():
        model = case.make() if name in ("highpass", "rotation") else case.fit()
        path = FILES / "models" / f"{name}.safetensors"
        torchml.save(model.fold() if name == "lmica-folded" else model, path)
        answers[name] = case.answers(torchml.load(path))
    rounded = json.loads(json.dumps(answers), parse_float=lambda text: float(f"{float(text):.6g}"))
    lines = [f"{json.dumps(name)}: {json.dumps(each, separators=',:')}" for name, each in rounded.items()]
    (FILES / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def write_checkpoints():
    (FILES / "checkpoints").mkdir()
    with chdir(FILES):
        for name, n_steps in CHECKPOINTS.items():
            MODELS[name].fit(log_dir="log", max_steps=n_steps)
            shutil.move("log/checkpoint.ckpt", f"checkpoints/{name}.ckpt")
            shutil.rmtree("log")


class Interrupt(Callback):
    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == 5:
            os.kill(os.getpid(), signal.SIGINT)


def write_folders():
    with chdir(INPUTS):
        for name, (command, applied) in COMMANDS.items():
            assert main([*command.split(), "--out", f"../trained/{name}"]) == 0
            assert main(["apply", f"../trained/{name}", *applied.split(), "--out", f"../applied/{name}"]) == 0
        fit = Run.fit
        with patch.object(Run, "fit", lambda *given, **options: fit(*given, **options, callbacks=Interrupt())):
            assert main([*INTERRUPTED.split(), "--out", "../interrupted"]) == 130


def shrink_folders():
    """Of figures and logs only the names matter, and of the tables from training only the columns."""
    for path in [path for path in FILES.rglob("*") if path.is_file() and INPUTS not in path.parents]:
        if path.suffix == ".png" or ("tensorboard" in path.parts and path.suffix != ".ckpt"):
            path.write_bytes(b"")
        if "tfevents" in path.name:
            path.rename(path.with_name("events.out.tfevents.1700000000.host.1.0"))
        if path.name == "sources.csv" and "trained" in path.parts:
            path.write_text("".join(path.read_text().splitlines(keepends=True)[:3]))


def write_examples():
    root = Path(torchml.__file__).parents[1]
    examples = {}
    for page in [root / "README.md", *sorted(root.glob("docs/*.md"))]:
        if blocks := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
            examples[page.name] = [block.splitlines() for block in blocks]
    (FILES / "examples.json").write_text(json.dumps(examples, indent=1) + "\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    write_inputs()
    write_models()
    write_checkpoints()
    write_folders()
    shrink_folders()
    write_examples()
