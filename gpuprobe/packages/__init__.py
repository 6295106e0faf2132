"""Installed packages: who owns a file, at which version, and what each requires."""
