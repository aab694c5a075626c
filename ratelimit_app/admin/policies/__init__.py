"""Editing policies, tiers and regions, importing them, and the history of both."""

from ratelimit_app.admin.policies import history, policies, tiers

__all__ = ["history", "policies", "tiers"]
