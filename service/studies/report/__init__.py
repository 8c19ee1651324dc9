"""A study's result as figures, a table and a page."""
