"""Paths to a `Build`: layouts, files, distributions and the interpreter."""
