"""Depth, camera motion and object motion from video. docs/method.md explains it.

Start at `recipe/__init__.py` for the default, or `paper/__init__.py` for Li et al. 2020. Both draw
on `examples`, `intrinsics` and `losses/`.
"""
