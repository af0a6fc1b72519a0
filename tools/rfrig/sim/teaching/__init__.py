"""Simulated training data for a lab's own radars, with no raw frame stored."""
