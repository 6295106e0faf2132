"""Container images in each of their forms, to a configuration and a file system."""
