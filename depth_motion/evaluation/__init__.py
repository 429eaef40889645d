"""Scoring a trained workdir under a named protocol."""
