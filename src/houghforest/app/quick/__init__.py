"""A model that learns from two objects, and again within a second of each edit."""
