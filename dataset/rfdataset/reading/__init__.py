"""Reading, summarising and verifying a finished dataset."""
