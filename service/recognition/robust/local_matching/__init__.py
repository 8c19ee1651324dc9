"""Local features to pose hypotheses."""
