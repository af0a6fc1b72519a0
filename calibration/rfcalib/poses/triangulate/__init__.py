"""From one person's 2D keypoints in several cameras to 3D ones."""
