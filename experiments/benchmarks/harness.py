"""Runs torchml and its peers side by side, and prints time, quality, peak memory and ratio."""

import ctypes
import gc
import statistics
import subprocess
import sys
import threading
import time
import timeit
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import psutil
import torch

import torchml


class Result(NamedTuple):
    seconds: float
    quality: dict[str, float]
    megabytes: float


def compare(
    title: str,
    contenders: dict[str, Callable[[int], Any]],
    quality: Callable[[Any], dict[str, float]],
    repeats: int = 3,
) -> dict[str, Result]:
    """Time each `contender(seed)` in turns, and print a row for each. The first is ours, and the ratios are to it.

    Times and qualities are medians over the seeds. Peak memory is what a warm-up run, which is not timed,
    adds to the process. A run of over five seconds is its own warm-up.
    """
    times: dict[str, list[float]] = {name: [] for name in contenders}
    scores: dict[str, list[dict[str, float]]] = {name: [] for name in contenders}
    peaks = {}
    torchml.fit(torchml.Whitening(), torch.eye(3))  # so that imports count as nobody's memory
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for seed in range(repeats):
            for name, run in contenders.items():
                if seed == 0:
                    with peak_memory() as peaks[name]:
                        seconds, outcome = _time(run, seed)
                if seed > 0 or seconds < 5:
                    seconds, outcome = _time(run, seed)
                times[name].append(seconds)
                scores[name].append(quality(outcome))
    results = {
        name: Result(
            statistics.median(times[name]),
            {key: statistics.median(score[key] for score in scores[name]) for key in scores[name][0]},
            peaks[name][0] / 1e6,
        )
        for name in contenders
    }
    ours = next(iter(results.values()))
    print(title)
    for name, result in results.items():
        measures = "  ".join(f"{key} {value:.6g}" for key, value in result.quality.items())
        ratio = result.seconds / ours.seconds
        print(
            f"  {name:<24}{result.seconds:9.3f} s {ratio:7.2f}x {result.megabytes:7.0f} MB  {measures}",
            flush=True,
        )
    return results


def _time(run: Callable[[int], Any], seed: int) -> tuple[float, Any]:
    time.sleep(0.2)  # until the last contender's threads have stopped spinning
    return timed(run, seed)


def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    """The seconds that one call takes, and what it returns."""
    started = time.perf_counter()
    outcome = function(*arguments, **options)
    _wait_for_cuda()
    return time.perf_counter() - started, outcome


def show(title: str, call: Callable[[], object], repeats: int) -> None:
    print(f"{title:<44}{1000 * statistics.median(timeit.repeat(call, number=1, repeat=repeats)):10.3f} ms", flush=True)


def python(*words: object) -> None:
    subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)


def _wait_for_cuda() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


@contextmanager
def peak_memory() -> Iterator[list[int]]:
    """Gives a list whose one item ends as the most private memory, in bytes, that was added meanwhile."""
    gc.collect()
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)  # or memory that was freed earlier would be reused unseen
    process, done, peak = psutil.Process(), threading.Event(), [0]

    def private() -> int:
        memory = process.memory_info()
        return memory.rss - getattr(memory, "shared", 0)

    def watch(before: int) -> None:
        while not done.wait(0.005):
            peak[0] = max(peak[0], private() - before)

    watcher = threading.Thread(target=watch, args=(private(),))
    watcher.start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()
