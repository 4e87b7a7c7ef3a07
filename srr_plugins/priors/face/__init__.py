"""Appearance models, for faces and any other rigid object."""
