"""Group a folder of pictures on a map: the same as `torchml images`."""

import sys

from torchml.cli.process import launch

if __name__ == "__main__":
    launch(["images", *sys.argv[1:]])
