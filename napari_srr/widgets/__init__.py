"""The docked widgets."""
