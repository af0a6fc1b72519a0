"""Cameras: their encoded frames go to Matroska as they are."""
