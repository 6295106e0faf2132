"""What a Python package loads, found by following its sources without running them.

One interpreter is built up in layers, each a subclass of the one before: `expressions`,
`statements`, `handlers`, `calls`, `native` and `importer`.
"""
