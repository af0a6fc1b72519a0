"""A dataset on disk: its layout, its records and its Zarr files."""
