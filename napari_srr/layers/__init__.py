"""From layers to the core's images, and from results back to layers."""
