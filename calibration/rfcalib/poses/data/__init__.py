"""Poses, 2D detections and settings, and their files."""
