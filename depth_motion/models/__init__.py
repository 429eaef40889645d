"""Flax networks, and the import of their published weights."""
