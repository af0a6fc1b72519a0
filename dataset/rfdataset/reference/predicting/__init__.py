"""Poses from a recording that has no labels."""
