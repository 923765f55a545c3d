"""Lay a table out on a self-organizing map: the same as `torchml som`."""

import sys

from torchml.cli.process import launch

if __name__ == "__main__":
    launch(["som", *sys.argv[1:]])
