"""From an image to a grid of feature vectors."""
