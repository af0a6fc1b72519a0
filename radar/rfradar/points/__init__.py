"""Point clouds: the demo firmware's stream, tables with a row per point, and their file."""
