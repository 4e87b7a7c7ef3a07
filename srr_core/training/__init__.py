"""Training a prior from sharp images."""
