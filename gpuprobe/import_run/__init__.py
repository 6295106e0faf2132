"""A real import in a child process: the only place that runs a build's code."""
