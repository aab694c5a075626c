import os

from scripts.processes import Server
from tests.servers.postgres import unprivileged
from tests.servers.programs import program

CONFIG = """
[databases]
* = host=127.0.0.1 port={postgres} user=postgres

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
; What outlives a transaction is then lost every time, and not only when the pool is busy.
server_reset_query_always = 1
"""


class PgBouncer(Server):
    """PgBouncer in transaction mode, in front of every database of a `Postgres`."""

    def __init__(self, postgres):
        binary, account = program("pgbouncer"), unprivileged()
        super().__init__([binary, "pgbouncer.ini"], **account)
        (self.folder / "pgbouncer.ini").write_text(CONFIG.format(postgres=postgres.port, port=self.port))
        if account:
            os.chown(self.folder, account["user"], account["group"])
