"""Scores a trained model. The same as `depth-motion eval`; see --help."""

import sys

from depth_motion.cli import main

if __name__ == "__main__":
    main(["eval", *sys.argv[1:]])
