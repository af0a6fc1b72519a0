"""Takes from files that other programs recorded. Nothing here needs Linux."""
