"""Scoring a model on labelled images that it has not seen."""
