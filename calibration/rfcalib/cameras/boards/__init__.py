"""Calibration boards: printing them, and finding their corners in pictures."""
