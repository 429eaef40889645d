"""New views from one image, and the formats that 3D displays take."""
