from ratelimit_app.models.changes import ClientChange, Revision
from ratelimit_app.models.clients import AccessRule, ApiKey, Override, TierAssignment
from ratelimit_app.models.history import PolicyChange
from ratelimit_app.models.overload import Overload
from ratelimit_app.models.policies import Limit, Policy, Region, Tier
from ratelimit_app.models.quotas import QuotaCheckpoint

__all__ = [
    "AccessRule",
    "ApiKey",
    "ClientChange",
    "Limit",
    "Overload",
    "Override",
    "Policy",
    "PolicyChange",
    "QuotaCheckpoint",
    "Region",
    "Revision",
    "Tier",
    "TierAssignment",
]
