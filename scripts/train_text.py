"""Sort documents into named categories: the same as `torchml text`."""

import sys

from torchml.cli.process import launch

if __name__ == "__main__":
    launch(["text", *sys.argv[1:]])
