"""The small trained networks that move a box's edges, judge it and name its class."""
