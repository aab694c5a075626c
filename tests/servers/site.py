"""The test project as a deployment: its own database and settings, and the processes that serve it."""

import functools
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from scripts.processes import ROOT, Process, Server
from tests.project import settings as project_settings
from tests.servers.shell import Shell

PYTHON_MODULE = [sys.executable, "-m"]
CELERY = [*PYTHON_MODULE, "celery", "--app=tests.project.celery"]
WSGI = "tests.project.wsgi"
# A deployment's processes must not pass for a test run.
NOT_INHERITED = ("DJANGO_ALLOW_ASYNC_UNSAFE", "PYTEST_")


class Announced(Process):
    """A process that is ready once its log has `message` in it, `times` times since it was started."""

    message = ""
    times = 1

    def start(self):
        self.log_file.touch()
        self._earlier = self.log.count(self.message)
        super().start()

    def is_ready(self):
        return self.log.count(self.message) - self._earlier >= self.times and super().is_ready()


class WebServer(Announced, Server):
    """Ready once every worker has loaded the project, without a request that a policy could count."""

    def __init__(self, message, workers, env):
        super().__init__(env=env)
        self.message, self.times = message, workers


class Site:
    """Keyword arguments are Django settings; `settings` and `env` may be changed until a process starts."""

    def __init__(self, *, redis=None, postgres=None, migrate=True, **settings):
        self._scratch = tempfile.TemporaryDirectory(prefix="rl-site-")
        self.folder = Path(self._scratch.name)
        self.database_file = self.folder / "db.sqlite3"
        sqlite = {**project_settings.DATABASES["default"], "NAME": str(self.database_file), "TEST": {}}
        template = migrated_database(postgres) if postgres and migrate else "template1"
        self.settings = {"DATABASES": {"default": postgres.create_database(template) if postgres else sqlite}}
        if redis:
            self.settings["CACHES"] = redis.caches
            self.settings["CELERY_BROKER_URL"] = f"redis://127.0.0.1:{redis.port}/1"
        self.settings.update(settings)
        store = "ratelimit" if redis else "memory"
        self.settings["RATELIMIT_APP"] = {"STORE": store, **settings.get("RATELIMIT_APP", {})}
        self.env = {}

        if migrate and not postgres:
            shutil.copy(migrated_site().database_file, self.database_file)
        if migrate and settings.keys() & {"DATABASES", "INSTALLED_APPS"}:
            self.manage("migrate", "--skip-checks")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._scratch.cleanup()

    @property
    def environment(self):
        return {
            "DJANGO_SETTINGS_MODULE": "tests.project.settings",
            **{name: value for name, value in os.environ.items() if not name.startswith(NOT_INHERITED)},
            "PYTHONPATH": os.pathsep.join([str(ROOT), str(self.folder)]),
            "PYTHONUNBUFFERED": "1",
            "TEST_PROJECT_SETTINGS": json.dumps(self.settings),
            **self.env,
        }

    def manage(self, *arguments, stdin=None, check=True):
        """Run a management command to its end, and return the CompletedProcess."""
        command = [*PYTHON_MODULE, "django", *map(str, arguments)]
        result = subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment,
            input=stdin,
            capture_output=True,
            text=True,
            check=False,
        )
        assert not (check and result.returncode), f"{arguments} failed:\n{result.stdout}{result.stderr}"
        return result

    def python(self, code):
        """Run code with Django set up, and return what it printed."""
        return self.manage("shell", "--no-imports", "--command", textwrap.dedent(code)).stdout

    def shell(self, prelude=""):
        """A process to give code to, piece by piece: `with site.shell() as run: assert run("1 + 1") == 2`."""
        return Shell(self.environment, prelude)

    def import_policies(self, text, *arguments):
        file = self.folder / "policies.yaml"
        file.write_text(textwrap.dedent(text), encoding="utf-8")
        return self.manage("ratelimit_import", file, *arguments)

    def create_superuser(self, username="admin", password="password"):
        self.env["DJANGO_SUPERUSER_PASSWORD"] = password
        self.manage("createsuperuser", "--no-input", "--username", username, "--email", "admin@example.com")

    def gunicorn(self, *arguments, workers=2, module=WSGI):
        server = WebServer("Worker ready", workers, self.environment)
        server.command = [*PYTHON_MODULE, "gunicorn", module, f"--workers={workers}"]
        server.command += [f"--bind=127.0.0.1:{server.port}", "--config=python:tests.project.gunicorn"]
        server.command += arguments
        return server

    def uwsgi(self, *arguments, workers=2, module=WSGI):
        server = WebServer("spawned uWSGI worker", workers, self.environment)
        server.stop_signal = signal.SIGINT  # SIGTERM would reload it
        server.command = [Path(sys.executable).with_name("uwsgi"), "--master", f"--processes={workers}"]
        server.command += [f"--http-socket=127.0.0.1:{server.port}", f"--module={module}"]
        server.command += [f"--virtualenv={sys.prefix}", "--need-app", "--disable-logging", *arguments]
        return server

    def uvicorn(self, *arguments, workers=1):
        server = WebServer("Application startup complete", workers, self.environment)
        server.command = [*PYTHON_MODULE, "uvicorn", "tests.project.asgi:application", f"--workers={workers}"]
        server.command += [f"--port={server.port}", "--no-access-log"]
        server.command += ["--timeout-worker-healthcheck=60", *arguments]
        return server

    def celery_worker(self, *arguments, concurrency=1):
        alone = ["--without-gossip", "--without-heartbeat", "--without-mingle"]
        worker = self._celery(" ready.", "worker", f"--concurrency={concurrency}", *alone)
        worker.command += [f"--hostname={worker.folder.name}@localhost", *arguments]
        return worker

    def celery_beat(self, *arguments):
        return self._celery("beat: Starting", "beat", *arguments)

    def _celery(self, message, *arguments):
        process = Announced([*CELERY, *arguments, "--loglevel=INFO"], env=self.environment)
        process.message = message
        return process


@functools.cache
def migrated_site():
    """Migrating takes seconds and copying a file does not, so it is done once a session."""
    site = Site(migrate=False)
    site.manage("migrate", "--skip-checks")
    return site


@functools.cache
def migrated_database(postgres):
    """The name of a database to copy, for the same reason."""
    with Site(postgres=postgres, migrate=False) as site:
        site.manage("migrate", "--skip-checks")
        return site.settings["DATABASES"]["default"]["NAME"]
