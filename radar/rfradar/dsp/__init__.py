"""From raw frames to heatmaps and cubes."""
