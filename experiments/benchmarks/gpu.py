"""The tests and benchmarks on a GPU, as a table for the docs: `python -m experiments.benchmarks.gpu`.

It installs nothing and needs no data. Tests and peers whose packages are absent are left out.
"""

import subprocess
import sys
import time
from functools import partial
from importlib.util import find_spec

import torch
from sklearn.decomposition import FastICA

import torchml
from experiments.benchmarks.harness import compare
from experiments.benchmarks.inputs import arguments, laplace_mixture
from torchml.scenes.patches import sample_patches

NEEDS = {
    "tests/files": ["openpyxl", "pyarrow"],
    "tests/cli": ["soundfile", "pyarrow", "Stemmer"],
    "tests/text": ["Stemmer"],
    "tests/training/test_interruption.py": ["pyarrow"],
    "tests/test_docs.py": ["Stemmer"],
}


def tests(device: str) -> list[str]:
    left_out = [f"--ignore={path}" for path, packages in NEEDS.items() if not all(map(find_spec, packages))]
    status = subprocess.run([sys.executable, "-m", "pytest", "-q", "tests", "--device", device, *left_out]).returncode
    return [f"| Tests {' '.join(left_out)} | {'failed' if status else 'passed'} | |"]


def row(title: str, contenders: dict) -> str:
    ours, *peers = compare(title, contenders, lambda _: {}).items()
    ratios = ", ".join(f"{result.seconds / ours[1].seconds:.1f}x {name}" for name, result in peers)
    return f"| {title} | {ours[1].seconds:.3f} s | {ratios} |"


def som(device: str) -> list[str]:
    x, rows = torch.from_numpy(laplace_mixture(480_000, 34)).to(device), []
    for side in (30, 100):
        contenders = {"torchml": lambda _, n=side: torchml.fit(torchml.SOM((n, n)), x, accelerator=device).predict(x)}
        if find_spec("fastersom"):
            import fastersom

            contenders["fastersom"] = lambda _, n=side: fastersom.SOM(n, n, device=device).fit(x)
        rows.append(row(f"SOM, 480,000 x 34, {side} x {side}", contenders))
    return rows


def ica(device: str) -> list[str]:
    x = laplace_mixture(1_000_000, 64)
    fit, peer = partial(torchml.fit, data=x, accelerator=device), FastICA(whiten_solver="eigh")
    contenders = {"torchml": lambda _: fit(torchml.FastICA()), "scikit-learn on the CPU": lambda _: peer.fit(x)}
    natural = {"torchml": lambda _: fit(torchml.NaturalGradientICA())}
    return [row("FastICA, 1,000,000 x 64", contenders), row("NG-ICA, 1,000,000 x 64", natural)]


def lmica(device: str) -> list[str]:
    """A layer's cost does not depend on what the pictures show."""
    noise = torch.randn(2048, 2048, generator=torch.Generator().manual_seed(0))
    started = time.perf_counter()
    torchml.fit(torchml.LMICA(1000, pairs="mds"), sample_patches([noise**3], 64, 100_000), accelerator=device)
    return [f"| LMICA, 100,000 x 4,096, 1,000 layers | {time.perf_counter() - started:.0f} s | |"]


if __name__ == "__main__":
    cases = {case.__name__: case for case in (tests, som, ica, lmica)}
    options = arguments(__doc__, list(cases), accelerator="cuda")
    if options.accelerator == "cuda" and not torch.cuda.is_available():
        raise SystemExit("there is no CUDA device")
    rows = [line for name in options.only for line in cases[name](options.accelerator)]
    machine = torch.cuda.get_device_name() if options.accelerator == "cuda" else "CPU"
    print(f"\n| {machine}, torch {torch.__version__} | torchml | Ratio |\n|---|---|---|", *rows, sep="\n")
