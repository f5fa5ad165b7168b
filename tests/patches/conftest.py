from tests.sources.conftest import no_pauses, server, trees  # noqa: F401
