"""Methods side by side: scores, trials on a region, and the demo."""
