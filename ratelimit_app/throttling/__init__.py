"""DRF throttle classes."""

from ratelimit_app.throttling.drop_in import (
    AnonRateThrottle,
    ScopedRateThrottle,
    SimpleRateThrottle,
    UserRateThrottle,
)
from ratelimit_app.throttling.policy import PolicyThrottle

__all__ = [
    "AnonRateThrottle",
    "PolicyThrottle",
    "ScopedRateThrottle",
    "SimpleRateThrottle",
    "UserRateThrottle",
]
