"""Hough forests: from a grid of features to votes, and from votes to the boxes they agree on."""
