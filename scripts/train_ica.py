"""Separate a recording into independent sources: the same as `torchml ica`."""

import sys

from torchml.cli.process import launch

if __name__ == "__main__":
    launch(["ica", *sys.argv[1:]])
