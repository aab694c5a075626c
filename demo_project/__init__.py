"""A tea shop's API, which uses ratelimit_app as any project would. `make demo` serves it."""

from demo_project.celery import app as celery_app

__all__ = ["celery_app"]
