"""Cameras, rigid motion and warping, in float32. docs/conventions.md states the axes."""
