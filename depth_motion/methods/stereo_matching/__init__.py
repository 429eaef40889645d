"""Stereo matching: MC-CNN, and the baselines that need no training."""
