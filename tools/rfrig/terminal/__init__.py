"""What the capture commands show in a terminal."""
