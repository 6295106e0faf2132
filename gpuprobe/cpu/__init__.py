"""CPUs and their features, and the instructions that loading a file needs."""
