"""Models that compose the stages, and their file."""
