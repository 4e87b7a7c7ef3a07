"""From files to files: which there are, where their results go, and the work on each."""
