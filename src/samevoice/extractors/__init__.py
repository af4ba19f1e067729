"""From frames to one vector a recording."""
