"""Forecast a series: the same as `torchml forecast`."""

import sys

from torchml.cli.process import launch

if __name__ == "__main__":
    launch(["forecast", *sys.argv[1:]])
