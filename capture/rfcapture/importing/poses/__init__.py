"""A lab's own 3D poses: TRC, C3D, our .npz and CSV files."""
