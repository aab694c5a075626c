"""A new project outside the checkout installs the package, and follows the README."""

import os
import shutil
import subprocess
import sys
import textwrap
import venv

import pytest
import requests

from scripts.processes import ROOT, Server
from tests.docs.examples import block, blocks
from tests.servers import Redis, eventually

# What the project has that a new one lacks: users with UUID keys, its own admin site, and a router.
OWN_FILES = {
    "accounts/__init__.py": "",
    "accounts/models.py": """
        import uuid
        from django.contrib.auth.models import AbstractUser
        from django.db import models

        class Member(AbstractUser):
            id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    """,
    "shop/routers.py": """
        class LimitsApart:
            def db_for_read(self, model, **hints):
                return "limits" if model._meta.app_label == "ratelimit_app" else None

            db_for_write = db_for_read

            def allow_migrate(self, db, app_label, **hints):
                return (db == "limits") == (app_label == "ratelimit_app")
    """,
    "shop/urls.py": """
        from django.conf import settings
        from django.contrib.admin import AdminSite
        from django.http import JsonResponse
        from django.urls import path
        from django.views.static import serve

        from ratelimit_app.admin import register_on

        backstage = AdminSite(name="backstage")
        register_on(backstage)
        urlpatterns = [
            path("backstage/", backstage.urls),
            path("api/ping/", lambda request: JsonResponse({})),
            path("static/<path:path>", serve, {"document_root": settings.STATIC_ROOT}),
        ]
    """,
}
OWN_SETTINGS = """
DEBUG = False
ALLOWED_HOSTS = ["127.0.0.1"]
INSTALLED_APPS += ["accounts"]
AUTH_USER_MODEL = "accounts.Member"
DATABASES["limits"] = {"ENGINE": "django.db.backends.sqlite3", "NAME": BASE_DIR / "limits.sqlite3"}
DATABASE_ROUTERS = ["shop.routers.LimitsApart"]
STATIC_ROOT = BASE_DIR / "collected"
STORAGES = {"staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.ManifestStaticFilesStorage"}}
"""
ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if not name.startswith(("DJANGO_", "PYTHONPATH"))},
    "DJANGO_SUPERUSER_PASSWORD": "a-long-password",
}


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True, check=False)
    assert result.returncode == 0, f"{command}:\n{result.stdout}{result.stderr}"
    return result.stdout


@pytest.fixture(params=["wheel", "git"])
def requirement(request, tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "ratelimit_app", source / "ratelimit_app")
    for name in "pyproject.toml", "README.md", "LICENSE", ".gitignore":
        shutil.copy(ROOT / name, source)
    if request.param == "wheel":
        run(sys.executable, "-m", "build", cwd=source)
        return str(*(source / "dist").glob("*.whl"))
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"
    for arguments in ["init"], ["add", "."], ["commit", "-m", "Source"]:
        run(*git, *arguments, cwd=source)
    return f"git+{source.as_uri()}"


def start_project(folder, python, redis):
    folder.mkdir()
    run(python, "-m", "django", "startproject", "shop", ".", cwd=folder)
    for name, text in OWN_FILES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))
    from_readme = block("README.md", "Install", "python") + block("README.md", "The dashboard", "python")
    with (folder / "shop/settings.py").open("a") as settings:
        settings.write(OWN_SETTINGS + from_readme.replace("localhost:6379", f"127.0.0.1:{redis.port}"))
    (folder / "policies.yaml").write_text(block("README.md", "Install", "yaml"))


@pytest.mark.timeout(400)
def test_the_readme_leads_to_a_429_and_the_dashboard(requirement, tmp_path, page):
    venv.create(tmp_path / "venv")
    python, project = str(tmp_path / "venv/bin/python"), tmp_path / "project"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", requirement, cwd=tmp_path)

    def manage(*arguments):
        return run(python, "manage.py", *arguments, cwd=project)

    with Redis() as redis:
        start_project(project, python, redis)
        manage("makemigrations", "accounts")
        manage("makemigrations", "--check", "ratelimit_app")
        manage("migrate", "--database=limits")
        for line in blocks("README.md", "Install", "sh")[1].splitlines():
            manage(*line.split()[2:])
        manage("collectstatic", "--no-input")
        manage("createsuperuser", "--no-input", "--username=operator", "--email=operator@example.com")

        web = Server(cwd=project, env=ENVIRONMENT)
        web.command = [python, "manage.py", "runserver", "--noreload", f"127.0.0.1:{web.port}"]
        with web:
            answers = [requests.get(f"{web.url}/api/ping/", timeout=30) for _ in range(6)]
            assert [answer.status_code for answer in answers] == [200] * 5 + [429]
            assert "Retry-After" in answers[5].headers

            failures = []
            page.on("response", lambda answer: answer.status >= 400 and failures.append(answer.url))
            page.goto(f"{web.url}/backstage/")
            page.fill("[name=username]", "operator")
            page.fill("[name=password]", ENVIRONMENT["DJANGO_SUPERUSER_PASSWORD"])
            with page.expect_navigation():
                page.click("[type=submit]")
            menu = [
                link.get_attribute("href")
                for link in page.locator(".app-ratelimit_app td a, .app-ratelimit_app th a").all()
            ]
            assert page.goto(f"{web.url}/api/ping/").headers["x-ratelimit-remaining"] == "4"

            eventually(
                lambda: (
                    manage("ratelimit_aggregate") and '"requests": 7' in manage("ratelimit_report", "--json")
                )
            )
            page.goto(f"{web.url}/backstage/")
            with page.expect_navigation():
                page.get_by_role("link", name="Dashboard", exact=True).click()
            assert {"operator", "127.0.0.1"} <= set(page.locator("#content").inner_text().split())
            for link in set(menu):
                page.goto(web.url + link)
            assert len(set(menu)) > 10
            assert [url for url in failures if not url.endswith("favicon.ico")] == []
