"""Sort documents into named categories: the same as `torchml text`."""

import sys

from torchml.cli import main

if __name__ == "__main__":
    sys.exit(main(["text", *sys.argv[1:]]))
