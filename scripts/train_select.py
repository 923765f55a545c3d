"""Rank and select features: the same as `torchml select`."""

import sys

from torchml.cli import main

if __name__ == "__main__":
    sys.exit(main(["select", *sys.argv[1:]]))
