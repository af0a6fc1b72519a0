"""Training any model: devices, schedules, the loop and a run's folder."""
