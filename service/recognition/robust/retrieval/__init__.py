"""Global descriptor to candidate examples."""
