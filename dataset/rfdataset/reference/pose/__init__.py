"""Training and scoring models that give poses."""
