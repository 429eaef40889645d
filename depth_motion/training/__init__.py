"""The one trainer, which knows no method by name."""
