"""From video or 2D keypoint files to 3D poses with an error estimate for every keypoint."""
