"""Reading and dispatching upload requests."""
