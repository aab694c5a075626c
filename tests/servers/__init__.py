"""Real programs on free loopback ports, as context managers. tests/conftest.py shows how to use them."""

from scripts.processes import Process, Server, eventually, free_port
from tests.servers.mariadb import MariaDB
from tests.servers.nginx import Nginx
from tests.servers.pgbouncer import PgBouncer
from tests.servers.postgres import Postgres
from tests.servers.programs import program
from tests.servers.redis import Redis
from tests.servers.site import Site

__all__ = [
    "MariaDB",
    "Nginx",
    "PgBouncer",
    "Postgres",
    "Process",
    "Redis",
    "Server",
    "Site",
    "eventually",
    "free_port",
    "program",
]
