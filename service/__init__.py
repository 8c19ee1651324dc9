"""The product's logic."""
