"""What a dataset stores of each radar, and how its rows are computed."""
