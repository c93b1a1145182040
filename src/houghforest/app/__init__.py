"""The labelling page: its server, the label files, and the models that learn from each edit."""
