"""TI's raw files: reading them frame by frame, checking them, and writing them."""
