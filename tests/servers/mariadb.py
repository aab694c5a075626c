import getpass
import uuid

import pymysql

from scripts.processes import Server
from tests.servers.programs import program

ENGINE = "tests.project.pymysql_backend"


class MariaDB(Server):
    """A new MariaDB server without accounts, on loopback. Its data outlives `stop()` and `start()`."""

    def __init__(self):
        binary = program("mariadbd")
        super().__init__()
        (self.folder / "data").mkdir()
        self.command = [binary, "--no-defaults", f"--user={getpass.getuser()}", "--skip-grant-tables"]
        self.command += [f"--datadir={self.folder / 'data'}", f"--socket={self.folder / 'socket'}"]
        self.command += ["--bind-address=127.0.0.1", f"--port={self.port}", "--skip-name-resolve"]
        self.command += ["--innodb-flush-log-at-trx-commit=0", "--innodb-log-file-size=8M", "--debug-no-sync"]
        self.command += ["--innodb-file-per-table=0"]

    def connect(self):
        return pymysql.connect(host="127.0.0.1", port=self.port, user="root", autocommit=True)

    def is_ready(self):
        try:
            self.connect().close()
        except pymysql.OperationalError:
            return False
        return True

    def create_database(self, collation="utf8mb4_general_ci", **options):
        """Create an empty database, and return its entry for the DATABASES setting.

        The default collation ignores case, accents and trailing spaces, as most projects' do.
        """
        name = f"site_{uuid.uuid4().hex}"
        with self.connect() as connection:
            connection.query(f"CREATE DATABASE {name} COLLATE {collation}")
        return {
            "ENGINE": ENGINE,
            "HOST": "127.0.0.1",
            "PORT": self.port,
            "USER": "root",
            "NAME": name,
            "OPTIONS": options,
            "TEST": {"NAME": f"test_{name}", "COLLATION": collation},
        }
