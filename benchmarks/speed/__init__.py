"""Every path of the service, timed against a baseline or a floor in the same run."""
