"""Forecast a series: the same as `torchml forecast`."""

import sys

from torchml.cli import main

if __name__ == "__main__":
    sys.exit(main(["forecast", *sys.argv[1:]]))
