"""The four-chip cascade (MMWCAS), which records to its own SSD."""
