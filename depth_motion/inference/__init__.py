"""Using a trained workdir."""
