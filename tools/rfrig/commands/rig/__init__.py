"""Try the whole chain on a simulated rig, with no hardware."""
