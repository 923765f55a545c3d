"""Learn edge detectors from patches of pictures: the same as `torchml scenes`."""

import sys

from torchml.cli.process import launch

if __name__ == "__main__":
    launch(["scenes", *sys.argv[1:]])
