"""The operator's pages. Each module registers its own with the default site."""

from django.contrib import admin

from ratelimit_app.admin import clients, dashboard, editing, log, overload, replay, support

__all__ = ["clients", "dashboard", "editing", "log", "overload", "register_on", "replay", "support"]


def register_on(site: admin.AdminSite) -> None:
    """Put this app's pages on another admin site too."""
    for model, model_admin in list(admin.site._registry.items()):
        if model._meta.app_label == "ratelimit_app" and not site.is_registered(model):
            site.register(model, type(model_admin))
