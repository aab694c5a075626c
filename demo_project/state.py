"""The files that the demo keeps between runs. Delete the folder to start afresh."""

import os
import secrets
from pathlib import Path

FOLDER = Path(os.environ.get("DEMO_STATE") or Path(__file__).resolve().parent.parent / ".demo").resolve()
DATABASE = FOLDER / "db.sqlite3"
IMPORTED_POLICIES = FOLDER / "imported-policies.yaml"
LOCK = FOLDER / "launcher.lock"
REDIS_PORT = FOLDER / "redis-port"  # there only while the launcher's Redis runs
SECRET_KEY = FOLDER / "secret-key"

FOLDER.mkdir(mode=0o700, parents=True, exist_ok=True)


def secret_key():
    if not SECRET_KEY.exists():
        SECRET_KEY.write_text(secrets.token_urlsafe(50))
    return SECRET_KEY.read_text()


def redis_url():
    return f"redis://127.0.0.1:{REDIS_PORT.read_text()}" if REDIS_PORT.exists() else None
