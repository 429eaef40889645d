"""Writes depth for images and videos. The same as `depth-motion predict`; see --help."""

import sys

from depth_motion.cli import main

if __name__ == "__main__":
    main(["predict", *sys.argv[1:]])
