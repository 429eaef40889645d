"""Datasets: their layouts on disk, preparation through tfds, and the input pipeline."""
