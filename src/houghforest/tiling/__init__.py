"""From an image to views at the working scale, and from their results back to the image."""
