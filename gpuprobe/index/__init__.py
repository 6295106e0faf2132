"""Wheels from package indexes. uv resolves, fetches and caches them, and builds nothing."""
