"""Image files: finding, reading and writing them without losing what they say of themselves."""
