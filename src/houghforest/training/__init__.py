"""From a dataset to labelled views, and from out-of-fold detections to estimates."""
