"""Which samples are for training, and which for testing."""
