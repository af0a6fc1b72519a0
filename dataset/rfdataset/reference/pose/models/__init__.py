"""The pose networks."""
