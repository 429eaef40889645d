"""Networks that several methods share, and the import of their published weights."""
