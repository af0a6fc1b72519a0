"""The commands and the simulated rig."""
