"""DRF throttle classes."""

from ratelimit_app.throttling.policy import PolicyThrottle

__all__ = ["PolicyThrottle"]
