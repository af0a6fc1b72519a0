"""The default grid of a heatmap, and the decibel scale. Nothing here needs scipy."""

DEPTH_M, ACROSS_M, CELL_M = (0.0, 8.0), (-5.0, 5.0), 0.05
MAX_CELLS = 1_000_000  # 1 GB of weights for a cascade; the default grid has 32,000
FLOOR_DB = -100.0
SHOWN_DB = 32  # how far under its peak a picture shows a heatmap
