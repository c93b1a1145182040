"""From a view to a grid of features: a network's tokens or the classic channels, and depth."""
