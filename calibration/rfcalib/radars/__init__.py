"""Where each radar stands and how its clock runs, found from the echoes of a walking person."""
