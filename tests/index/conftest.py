from tests.support.index import index  # noqa: F401
