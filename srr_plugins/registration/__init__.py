"""Image registration: features, optical flow, photometry, and how well two images agree."""
