"""The feature-selection paper's Table 7, on scikit-learn's breast cancer data: python -m experiments.selection"""

import tempfile
from pathlib import Path

from sklearn.datasets import load_breast_cancer

from torchml.cli import main

if __name__ == "__main__":
    cases = load_breast_cancer(as_frame=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "breast_cancer.csv")
        cases.data.assign(diagnosis=cases.target_names[cases.target]).to_csv(path, index=False)
        raise SystemExit(main(["select", str(path), "--label", "diagnosis"]))
