"""One module for each layout on disk. `data.datasets` lists their sources by name."""
