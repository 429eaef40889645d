"""Scores for one image or one snippet, in NumPy."""
