"""The stages put together: which make up each method, how they are trained, and how they run."""
