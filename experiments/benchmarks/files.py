"""Reading and writing tables, beside pandas told the right settings: python -m experiments.benchmarks.files"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.benchmarks.harness import compare
from torchml.files.results import write_csv
from torchml.files.table import read_table


def table(rows: int, columns: int) -> pd.DataFrame:
    values = np.random.default_rng(0).normal(size=(rows, columns)).round(5)
    frame = pd.DataFrame(values).add_prefix("x")
    frame.insert(0, "name", [f"case {row}" for row in range(rows)])
    return frame


def read(path: Path, rows: int, columns: int, **form: str) -> None:
    write_csv(path, table(rows, columns), form.get("sep", ","))
    path.write_text(path.read_text().replace(".", form.get("decimal", ".")))
    compare(
        f"read {rows:,} x {columns:,} {form or ''}",
        {
            "torchml": lambda _: read_table(path).numbers(),
            "pandas.read_csv": lambda _: pd.read_csv(path, **form).iloc[:, 1:].to_numpy(),
        },
        lambda values: {"sum": values.sum()},
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        read(path, 50_000, 20)
        read(path, 500_000, 20)
        read(path, 200_000, 20, sep=";", decimal=",")
        read(path, 200, 5_000)
        frame = table(100_000, 20)
        compare(
            "write 100,000 x 20",
            {"torchml": lambda _: write_csv(path, frame), "pandas.to_csv": lambda _: frame.to_csv(path, index=False)},
            lambda _: {"bytes": path.stat().st_size},
        )


if __name__ == "__main__":
    main()
