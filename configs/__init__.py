"""Configs. `depth_motion/configs` links here, so that they are installed too."""
