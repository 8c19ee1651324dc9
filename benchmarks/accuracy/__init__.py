"""Recognition accuracy on generated and real images."""
