"""Region to global descriptor."""
