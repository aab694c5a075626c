from ratelimit_app.models.changes import ClientChange, Revision
from ratelimit_app.models.clients import AccessRule, ApiKey, Override, TierAssignment

__all__ = ["AccessRule", "ApiKey", "ClientChange", "Override", "Revision", "TierAssignment"]
