"""A study's dataset as a folder that may be given to anyone."""
