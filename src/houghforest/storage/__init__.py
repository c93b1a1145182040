"""The model file: the names of its parts, reading and writing it, and opening older formats."""
