"""Pose hypothesis to refined pose."""
