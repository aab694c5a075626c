"""The pages for finding out why a client was refused."""

from ratelimit_app.admin.support import lookup, tester

__all__ = ["lookup", "tester"]
