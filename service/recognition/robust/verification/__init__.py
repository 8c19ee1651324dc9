"""Refined pose to a probability."""
