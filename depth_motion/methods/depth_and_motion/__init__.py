"""Depth, camera motion and object motion from video: the default recipe, and the paper's."""
