"""Trains a model. The same as `depth-motion train`; see --help."""

import sys

from depth_motion.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
