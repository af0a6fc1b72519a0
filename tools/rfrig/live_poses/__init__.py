"""`rfdataset predict --live`: skeletons from a radar, as it runs."""
