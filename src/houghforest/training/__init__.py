"""From a dataset to examples to learn from, and from out-of-fold detections to a verdict."""
