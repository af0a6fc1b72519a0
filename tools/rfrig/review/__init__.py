"""The page of `rfdataset review`, and the views of a take that the report shares with it."""
