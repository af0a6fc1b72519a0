"""Activity recognition from cubes: 3D-OPEN and its two baselines."""
