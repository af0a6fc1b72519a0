"""The live page, and what it shares with the report."""
