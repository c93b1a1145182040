"""An image as nested regions: the hierarchy, each region's descriptor, and their relations."""
