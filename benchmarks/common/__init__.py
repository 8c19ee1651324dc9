"""Datasets, baselines and adapters that the benchmarks share."""
