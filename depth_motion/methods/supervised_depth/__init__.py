"""Depth from one image, learned from true depth. docs/supervised.md explains it."""
