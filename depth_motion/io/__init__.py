"""File formats. Each reader turns a bad file into an error that names it."""
