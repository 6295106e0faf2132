"""What a Python package loads, found by evaluating its sources without running them.

`importer.Importer` is the way in, and a `trace.Trace` the result. The evaluator is a set of
functions over a `context.Context`, which says where it is, and one `state.State`, which holds all
that changes. It reaches the disk and the loader only through `effects.Effects`. What it knows of
libraries is in the tables of `models` and `standard`.
"""
