"""Using a trained workdir: loading it, writing its files, converting to 3D and exporting."""
