"""Lay a table out on a self-organizing map: the same as `torchml som`."""

import sys

from torchml.cli import main

if __name__ == "__main__":
    sys.exit(main(["som", *sys.argv[1:]]))
