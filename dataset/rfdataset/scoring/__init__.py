"""Scoring anyone's poses on a dataset's test sets. Nothing here needs torch."""
