"""What is measured from the pixels before a solve: noise, defects, lost light and the PSF."""
