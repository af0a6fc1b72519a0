"""Turn takes and raw radar files into training data, and train the reference models."""
