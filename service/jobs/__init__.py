"""Background jobs on a collection, divided into tasks that any worker can run."""
