"""From sightings of a board to lenses and camera positions."""
