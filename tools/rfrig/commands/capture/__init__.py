"""Record radars and cameras on one time line. Start with `init`, then `check` and `record`."""
