"""Find, outline and count objects from a few dozen labelled images."""
