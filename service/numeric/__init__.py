"""Array code with no knowledge of recognition."""
