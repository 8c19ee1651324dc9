"""The `embedded` method: a descriptor, a fitted projection and nearest-neighbour search."""
