from tests.config.conftest import write  # noqa: F401
