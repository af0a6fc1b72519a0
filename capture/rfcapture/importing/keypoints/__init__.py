"""Another detector's 2D keypoints: OpenPose, MMPose, AlphaPose and DeepLabCut files."""
