"""One module for each label format, with its reader and, where we write it, its writer."""
