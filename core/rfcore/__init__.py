"""The vocabulary that every rfrig package shares."""
