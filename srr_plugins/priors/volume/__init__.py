"""The learned prior for z-stacks."""
