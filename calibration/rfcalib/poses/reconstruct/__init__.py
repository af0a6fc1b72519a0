"""From everyone's detections to a take's poses, with their errors."""
