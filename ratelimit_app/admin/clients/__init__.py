"""API keys, tier assignments, overrides, and allow and block rules."""

from ratelimit_app.admin.clients import api_keys, rows

__all__ = ["api_keys", "rows"]
