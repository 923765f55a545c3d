"""Group a folder of pictures on a map: the same as `torchml images`."""

import sys

from torchml.cli import main

if __name__ == "__main__":
    sys.exit(main(["images", *sys.argv[1:]]))
