"""Drives the readers to gather the facts that the checks judge."""
