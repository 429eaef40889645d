"""`python -m depth_motion`, the same as the `depth-motion` command."""

from depth_motion.cli import main

main()
