"""Fault injection and overload."""
