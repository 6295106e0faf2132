def _check():
    import numpy

    release = tuple(map(int, numpy.__version__.split(".")[:2]))
    if release > (2, 1):
        raise ImportError(f"Numba needs NumPy 2.1 or less. Got NumPy {numpy.__version__}.")


_check()
