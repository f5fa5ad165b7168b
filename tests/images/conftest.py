from tests.executors.conftest import client, containers, log, plain_network, work  # noqa: F401
