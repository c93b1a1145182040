"""The vision transformer: its weights, and two ways to run them on a CPU."""
