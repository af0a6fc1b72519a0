"""Camera models, calibration files, and calibration from a waved board."""
