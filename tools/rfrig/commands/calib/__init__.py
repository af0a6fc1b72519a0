"""Calibrate the cameras, turn their video into 3D poses and place the radars."""
