"""The learned Gaussian conditional random field."""
