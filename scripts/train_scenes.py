"""Learn edge detectors from patches of pictures: the same as `torchml scenes`."""

import sys

from torchml.cli import main

if __name__ == "__main__":
    sys.exit(main(["scenes", *sys.argv[1:]]))
