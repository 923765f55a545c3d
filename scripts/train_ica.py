"""Separate a recording into independent sources: the same as `torchml ica`."""

import sys

from torchml.cli import main

if __name__ == "__main__":
    sys.exit(main(["ica", *sys.argv[1:]]))
