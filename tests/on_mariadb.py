"""`pytest -p tests.on_mariadb` runs the tests that use the database on MariaDB, and leaves out the others."""

import inspect
import os

import pytest
from django.conf import settings

from tests.servers.mariadb import ENGINE


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests():
    """Django chooses its backend as it loads the models, long before any fixture."""
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.project.settings"
    settings.DATABASES = {"default": {"ENGINE": ENGINE}}


def belongs(item):
    uses_database = item.get_closest_marker("django_db") or {"db", "transactional_db"} & {*item.fixturenames}
    # MariaDB cannot roll that back, so the table would be missing from every later test.
    return uses_database and "DROP TABLE" not in inspect.getsource(item.function)


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not belongs(item)])
    items[:] = filter(belongs, items)
