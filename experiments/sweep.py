"""A run for each combination of the values in a config: python -m experiments.sweep CONFIG

CONFIG is a command's config with a section `sweep`, in which each option or argument has a list of values.
Finished runs are kept and interrupted ones resumed, so the same line goes on after a stop or with more values.
"""

import argparse
import hashlib
import json
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from torchml import cli, files
from torchml.cli.config import LEARNER
from torchml.cli.config_file import read_yaml
from torchml.cli.terminal import complain, say, tensorboard_command
from torchml.errors import InputError
from torchml.files.journal import METRICS, finished_files

SWEEP = "sweep"
LONGEST_NAME = 80  # of a run's folder, as Windows limits a whole path to 260 characters


def combinations(path: Path) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """The swept values of each run, and its whole config."""
    base, _ = read_yaml(path)
    options = base.pop(SWEEP, None)
    if not isinstance(options, dict) or "command" not in base:
        raise InputError(f"{path} needs a 'command:' and a section '{SWEEP}:', as in experiments/sweep.yaml")
    arguments = options.pop(LEARNER, None) or {}
    grid = options | arguments
    for name, values in grid.items():
        if not isinstance(values, list) or not values:
            raise InputError(f"{path}: under '{SWEEP}:', give {name} a list of values, such as [{values}]")
    for values in product(*grid.values()):
        chosen = dict(zip(grid, values, strict=True))
        learner = (base.get(LEARNER) or {}) | {name: chosen[name] for name in arguments}
        yield chosen, base | {name: chosen[name] for name in options} | {LEARNER: learner}


def run_name(chosen: dict[str, Any], config: dict[str, Any]) -> str:
    """The swept values, then a digest of all of them, so that an edited config never takes an old run for its own."""
    readable = re.sub(r"[^\w.=,-]+", "_", ",".join(f"{name}={value}" for name, value in chosen.items()))
    digest = hashlib.sha256(yaml.safe_dump(config).encode()).hexdigest()
    return f"{readable[:LONGEST_NAME]}-{digest[:6]}"


def run(config: dict[str, Any], beside: Path, out: Path) -> int:
    """The config is written beside the sweep's own, from where its paths start."""
    with tempfile.NamedTemporaryFile("w", suffix=".yaml", prefix=".", dir=beside, delete=False) as file:
        yaml.safe_dump(config, file)
    try:
        return cli.main([config["command"], "--config", file.name, "--out", str(out), "--resume"])
    finally:
        Path(file.name).unlink()


def sweep(path: Path, out: Path) -> int:
    rows, status = [], 0
    for chosen, config in combinations(path):
        folder = out / run_name(chosen, config)
        if not finished_files(folder):
            say(f"\n{folder.name}")
            ended = run(config, path.parent, folder)
            if ended == cli.INTERRUPTED:
                return ended
            if ended:
                status = cli.FAILED
                continue
        (metrics,) = pd.json_normalize(json.loads((folder / METRICS).read_bytes())).to_dict("records")
        numbers = {name: value for name, value in metrics.items() if isinstance(value, int | float)}
        rows.append({"run": folder.name} | chosen | {name: numbers[name] for name in numbers if name not in chosen})
    if rows:
        table = pd.DataFrame(rows)
        files.write_csv(out / "sweep.csv", table)
        say("\n" + table.drop(columns="run").to_string(index=False, max_cols=12))
        say(f"The table is {out / 'sweep.csv'}. Compare the runs under HParams with: {tensorboard_command(out)}")
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("--out", type=Path, help="the folder for the runs; by default runs/ and the config's name")
    given = parser.parse_args(arguments)
    try:
        return sweep(given.config, given.out or Path("runs", given.config.stem))
    except (InputError, OSError) as error:
        complain("error", error)
        return cli.FAILED


if __name__ == "__main__":
    sys.exit(main())
