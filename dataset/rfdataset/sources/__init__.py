"""Where samples come from: a study's takes, or arrays in memory."""
