import contextlib
import os
import pwd
import signal
import subprocess
import uuid
from pathlib import Path

import psutil
import psycopg

from scripts.processes import Server
from tests.servers.programs import program


def unprivileged():
    """Options for subprocess that drop root, as which PostgreSQL refuses to run."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class Postgres(Server):
    """A new PostgreSQL cluster that trusts loopback. Its data outlives `stop()` and `start()`."""

    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to leave

    def __init__(self, **parameters):
        initdb = Path(program("initdb")).resolve()
        account = unprivileged()
        super().__init__(**account)
        if account:
            os.chown(self.folder, account["user"], account["group"])
        subprocess.run(
            [initdb, "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"],
            cwd=self.folder,
            check=True,
            stdout=subprocess.DEVNULL,
            **account,
        )
        parameters = {"fsync": "off", "unix_socket_directories": "", **parameters}
        self.command = [initdb.with_name("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", self.port]
        self.command += [f"--{name}={value}" for name, value in parameters.items()]

    def connect(self, database="postgres"):
        return psycopg.connect(
            host="127.0.0.1", port=self.port, user="postgres", dbname=database, autocommit=True
        )

    def is_ready(self):
        try:
            self.connect().close()
        except psycopg.OperationalError:
            return False
        return True

    def freeze(self):
        super().freeze()
        self._signal_backends(signal.SIGSTOP)

    def thaw(self):
        self._signal_backends(signal.SIGCONT)
        super().thaw()

    def _signal_backends(self, number):
        """Each leads a process group of its own."""
        for backend in psutil.Process(self.pid).children():
            with contextlib.suppress(psutil.NoSuchProcess):
                backend.send_signal(number)

    def create_database(self, template="template1"):
        """Create a database, by default an empty one, and return its entry for the DATABASES setting."""
        name = f"test_{uuid.uuid4().hex}"
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return {
            "ENGINE": "django.db.backends.postgresql",
            "HOST": "127.0.0.1",
            "PORT": self.port,
            "USER": "postgres",
            "NAME": name,
        }
