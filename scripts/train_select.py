"""Rank and select features: the same as `torchml select`."""

import sys

from torchml.cli.process import launch

if __name__ == "__main__":
    launch(["select", *sys.argv[1:]])
