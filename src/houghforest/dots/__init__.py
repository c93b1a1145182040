"""Boxes for the objects that are labelled by a dot, so that every stage can learn from them."""
