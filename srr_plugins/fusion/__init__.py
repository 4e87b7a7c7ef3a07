"""Multi-frame super-resolution: several frames of one scene in one data term."""
