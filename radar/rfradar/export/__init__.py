"""Heatmaps and cubes as arrays, pictures and videos."""
