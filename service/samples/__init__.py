"""Seeded images that the project makes itself, for the demo, the tests and the benchmarks."""
