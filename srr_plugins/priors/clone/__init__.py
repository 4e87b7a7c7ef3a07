"""The prior that clones detail from a reference, and its training."""
