"""Other layouts of radar data, in and out."""
