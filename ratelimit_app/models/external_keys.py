"""The keys of djangorestframework-api-key, where a project has it."""

import sys
from typing import Any

from django.apps import apps
from django.db.models.signals import post_delete, post_save

from ratelimit_app.core.subject import API_KEY, subject
from ratelimit_app.models import tenants
from ratelimit_app.models.changes import announce_external


def key_models() -> list[Any]:
    """Its own model and the project's subclasses. Any of them has imported the package already."""
    base = getattr(sys.modules.get("rest_framework_api_key.models"), "AbstractAPIKey", None)
    models = [model for model in apps.get_models() if issubclass(model, base)] if base else []
    # Keys are read in the public schema, where a missing table would fail every other read too.
    return [model for model in models if tenants.is_shared(model._meta.app_config)]


def connect() -> None:
    for model in key_models():
        post_save.connect(_key_changed, model)
        post_delete.connect(_key_changed, model)


def _key_changed(instance: Any, using: str, **kwargs: Any) -> None:
    announce_external([subject(API_KEY, instance.prefix)], using)
