"""Who is who, across cameras and through time."""
