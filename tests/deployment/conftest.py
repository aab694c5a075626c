import pytest

from tests.deployment.sites import Deployment
from tests.servers import Postgres, Redis


@pytest.fixture
def redis():
    with Redis() as server:
        yield server


@pytest.fixture(scope="package")
def postgres():
    """A server that logs all that it is asked. A test may stop or freeze it, and must then bring it back."""
    with Postgres(log_connections="on", log_statement="all", autovacuum="off") as server:
        yield server


@pytest.fixture
def site(redis):
    with Deployment(redis=redis) as site:
        yield site


@pytest.fixture
def postgres_site(redis, postgres):
    with Deployment(redis=redis, postgres=postgres) as site:
        yield site
