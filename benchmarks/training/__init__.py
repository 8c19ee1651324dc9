"""Fits the default method's decision model."""
