"""The simulated world: people, a board, cameras and radar echoes, with a known truth."""
